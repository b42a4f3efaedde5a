-- name: ended
SELECT {since} AS since, coalesce(sum(completed), 0)::bigint AS completed, coalesce(sum(failed), 0)::bigint AS failed,
    coalesce(sum(canceled), 0)::bigint AS canceled
FROM jobyard.totals WHERE minute >= {since} AND {where}

-- name: latest_failures
SELECT id FROM unnest(ARRAY['failed', 'timed_out']) wanted, LATERAL (
    SELECT id, finished_at FROM jobyard.finished_jobs
    WHERE state = wanted AND state <> 'completed' AND finished_at >= {since} AND {where}
    ORDER BY finished_at DESC LIMIT $most
) latest
ORDER BY finished_at DESC, id DESC LIMIT $most
