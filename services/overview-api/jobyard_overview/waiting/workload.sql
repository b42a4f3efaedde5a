-- name: leased
SELECT {job}, server_id, coalesce(slots_taken, slots) AS slots_taken, progress, awaited,
    greatest(date_part('epoch', now() - started_at), 0) AS elapsed
FROM jobyard.live_jobs WHERE app = $app AND token IS NOT NULL

-- name: reservations
SELECT jobs FROM jobyard.reservations WHERE app = $app LIMIT $most

-- name: latest
-- A flow's row has the times of its last stretch of running, and `ran_seconds` those of the stretches before.
SELECT wanted.type, latest.*, (
    SELECT run_seconds FROM jobyard.averages
    WHERE app = $app AND name = wanted.type AND run_seconds IS NOT NULL ORDER BY as_of DESC LIMIT 1
) AS average
FROM unnest($types::text[]) wanted (type), LATERAL (
    SELECT array_agg(date_part('epoch', finished_at - started_at) + coalesce((flow -> 'ran_seconds')::float8, 0)) AS seconds,
        bool_or((flow -> 'ran_seconds')::float8 > 0) AS waits,
        array_agg(coalesce(tenant, '')) AS tenants, array_agg(date_part('epoch', now() - started_at)) AS ages
    FROM (
        SELECT state, tenant, started_at, finished_at, flow, row_number() OVER (ORDER BY finished_at DESC) AS rank
        FROM jobyard.finished_jobs WHERE app = $app AND type = wanted.type ORDER BY finished_at DESC LIMIT $most
    ) jobs
    WHERE state IN ('completed', 'failed') AND started_at IS NOT NULL
        AND (rank <= $least OR finished_at > now() - interval '5 minutes')
) latest

-- name: arrivals
SELECT type, coalesce(queue, ''), slots, priority, newest_only, coalesce(tenant, ''), coalesce(gate_keys, ''),
    greatest(floor({slices} * age / seconds), 0)::integer AS slice, count(*) AS jobs, seconds
FROM (
    SELECT *, greatest(max(age) OVER (), 3) + 0.001 AS seconds FROM (
        SELECT app, type, queue, slots, priority, newest_only, tenant, gate_keys, run_at,
            date_part('epoch', now() - created_at) AS age
        FROM jobyard.jobs ORDER BY id DESC LIMIT 2000
    ) newest
    WHERE age < 300
) latest
WHERE app = $app AND run_at IS NULL GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, seconds
