-- name: buckets
SELECT app, type, queue, {tenant} AS tenant, gate_keys, slots, state, count(*) AS jobs, sum(coalesce(slots_taken, slots)) AS slots_taken,
    min(greatest(due_at, created_at)) AS ready_since
FROM jobyard.all_jobs
WHERE state IN ('waiting', 'running') AND (state = 'running' OR due_at <= now() AND (deadline > now()) IS NOT false)
    AND {where}
GROUP BY 1, 2, 3, 4, 5, 6, 7
ORDER BY min(priority), ready_since
