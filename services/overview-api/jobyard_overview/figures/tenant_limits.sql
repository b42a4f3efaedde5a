-- name: unfinished
SELECT app, type, queue, tenant, gate_keys, count(*) FILTER (WHERE state = 'waiting' AND reason IS DISTINCT FROM 'unknown') AS waiting,
    count(*) FILTER (WHERE state = 'waiting' AND due_at <= now()) AS due,
    count(*) FILTER (WHERE reason = 'rate_limit' AND (due_at <= now()) IS NOT true) AS paced
FROM jobyard.all_jobs WHERE state IN ('waiting', 'running') AND {where} GROUP BY 1, 2, 3, 4, 5 ORDER BY 1, 2, 3
