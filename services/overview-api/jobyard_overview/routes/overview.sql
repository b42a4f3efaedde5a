-- name: totals
SELECT coalesce(sum(failed), 0)::bigint, coalesce(sum(completed), 0)::bigint, coalesce(sum(canceled), 0)::bigint
FROM jobyard.totals WHERE minute > now() - interval '24 hours 1 minute' AND {where}

-- name: periods
WITH span AS (
    SELECT date_bin($period, now(), 'epoch') AS last
), sums AS (
    SELECT date_bin($period, minute, 'epoch') AS start, sum(completed) AS completed, sum(failed) AS failed,
        sum(canceled) AS canceled, sum(queue_seconds) / nullif(sum(started), 0) AS average_queue_seconds
    FROM jobyard.totals WHERE minute > now() - $span::interval AND {where} GROUP BY 1
)
SELECT start, coalesce(completed, 0)::bigint AS completed, coalesce(failed, 0)::bigint AS failed,
    coalesce(canceled, 0)::bigint AS canceled, average_queue_seconds
FROM span, generate_series(last - $span + $period, last, $period) start LEFT JOIN sums USING (start)
ORDER BY start

-- name: active_slots
SELECT server_id, sum(coalesce(slots_taken, slots)) AS slots FROM jobyard.jobs
WHERE token IS NOT NULL AND state <> 'waiting' AND claiming IS NULL AND {where} GROUP BY 1

-- name: running
SELECT id, count(*) OVER () AS jobs FROM jobyard.live_jobs WHERE state = 'running' AND token IS NOT NULL AND {where}
ORDER BY started_at, id LIMIT $most
