-- name: first_jobs
SELECT {job} FROM unnest($queues::text[], $keys::text[], $positions::bigint[]) l (queue, key, position),
LATERAL (
    SELECT * FROM jobyard.jobs
    WHERE app = $app AND queue = l.queue AND coalesce(key, '') = l.key AND lane_role IS NOT NULL
        AND lane_position >= l.position
    ORDER BY lane_position LIMIT 1
) j

-- name: rows
SELECT l.*, r.* FROM unnest($queues::text[], $keys::text[]) l (queue, key),
LATERAL (
    SELECT rate_limit, last_start_at FROM jobyard.lanes WHERE app = $app AND queue = l.queue AND key = l.key LIMIT 1
) r

-- name: keys
SELECT key FROM jobyard.lane_keys($app, $queue, $after) LIMIT $most

-- name: record_starts
INSERT INTO jobyard.lanes (app, queue, key, last_start_at)
SELECT $app, * FROM unnest($queues::text[], $keys::text[], $times::timestamptz[])
ON CONFLICT (app, queue, key) DO UPDATE SET last_start_at = excluded.last_start_at

-- name: set_rate
WITH stored AS (
    INSERT INTO jobyard.lanes (app, queue, key, rate_limit) VALUES ($app, $queue, $key, $rate_limit)
    ON CONFLICT (app, queue, key) DO UPDATE SET rate_limit = excluded.rate_limit
)
SELECT rate_limit FROM jobyard.lanes WHERE app = $app AND queue = $queue AND key = $key
