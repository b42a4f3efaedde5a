-- name: running
SELECT id, type, queue, lane_tenant, key, tenant, gate_keys, server_id, coalesce(slots_taken, slots) AS slots, progress, system, started_by,
    greatest(date_part('epoch', now() - started_at), 0) AS elapsed
FROM jobyard.live_jobs WHERE app = $app AND token IS NOT NULL AND state = 'running' ORDER BY started_at, id

-- name: held
SELECT id, type, tenant, gate_keys, system, started_by
FROM jobyard.live_jobs WHERE app = $app AND token IS NOT NULL AND state = 'waiting' ORDER BY id

-- name: run_times
-- The average stands in where all of a type's jobs have been deleted.
SELECT wanted.type, coalesce(
    (
        SELECT array_agg(date_part('epoch', finished_at - started_at)) FROM (
            SELECT * FROM jobyard.finished_jobs WHERE app = $app AND type = wanted.type ORDER BY finished_at DESC LIMIT 100
        ) latest WHERE state IN ('completed', 'failed') AND started_at IS NOT NULL
    ),
    (
        SELECT ARRAY[run_seconds] FROM jobyard.averages
        WHERE app = $app AND name = wanted.type AND run_seconds IS NOT NULL ORDER BY as_of DESC LIMIT 1
    )
) AS seconds
FROM unnest($types::text[]) wanted (type)

-- name: arrivals
SELECT type, priority, tenant, greatest(floor(3 * age / seconds), 0)::integer AS third, sum(1 / seconds) AS per_second
FROM (
    SELECT *, greatest(max(age) OVER (), 3) + 0.001 AS seconds FROM (
        SELECT app, type, priority, tenant, run_at, date_part('epoch', now() - created_at) AS age
        FROM jobyard.jobs ORDER BY id DESC LIMIT 2000
    ) newest
    WHERE age < 300
) latest
WHERE app = $app AND run_at IS NULL GROUP BY 1, 2, 3, 4
