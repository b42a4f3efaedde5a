-- name: counts
SELECT count(*) FILTER (WHERE state = 'running'), count(*) FILTER (WHERE state = 'waiting')
FROM jobyard.all_jobs WHERE state IN ('waiting', 'running') AND {where}

-- name: totals
SELECT coalesce(sum(jobs) FILTER (WHERE state IN ('failed', 'timed_out')), 0)::bigint,
    coalesce(sum(jobs) FILTER (WHERE state = 'completed'), 0)::bigint,
    coalesce(sum(jobs) FILTER (WHERE state = 'canceled'), 0)::bigint
FROM jobyard.totals WHERE minute > now() - interval '24 hours 1 minute' AND {where}

-- name: active_slots
SELECT server_id, sum(coalesce(slots_taken, slots)) AS slots FROM jobyard.jobs
WHERE token IS NOT NULL AND state <> 'waiting' AND claiming IS NULL GROUP BY 1

-- name: running
SELECT id FROM jobyard.all_jobs WHERE state = 'running' AND token IS NOT NULL AND {where}
ORDER BY started_at, id LIMIT $most

-- name: waiting
-- Jobs that are due, with each tenant's first before any tenant's second, and those behind a closed gate last.
-- Then later jobs, and then held ones.
(
    SELECT id FROM jobyard.all_jobs WHERE state = 'waiting' AND due_at <= now() AND {where}
    ORDER BY (app || '.' || type = ANY ($closed) OR app || '..' || coalesce(queue, '') = ANY ($closed)), slots <> 0, priority,
        row_number() OVER (PARTITION BY app, priority, CASE WHEN app = ANY ($fair) THEN tenant END ORDER BY due_at, id),
        due_at, id
    LIMIT $most
) UNION ALL (
    SELECT id FROM jobyard.all_jobs WHERE state = 'waiting' AND (due_at IS NULL OR due_at > now()) AND {where}
    ORDER BY due_at, priority, id LIMIT $most
) LIMIT $most
