-- name: first_jobs
SELECT {job} FROM ITEMS(queue text, tenant text, key text, position bigint, most integer) l,
LATERAL (
    SELECT * FROM jobyard.jobs
    WHERE app = $app AND queue = l.queue AND coalesce(lane_tenant, '') = l.tenant AND coalesce(key, '') = l.key
        AND lane_role IS NOT NULL AND lane_position >= l.position
    ORDER BY lane_position LIMIT l.most
) j

-- name: rates
-- One row for each lane, in their order.
SELECT r.* FROM ITEMS(queue text, tenant text, key text) l
LEFT JOIN LATERAL (
    SELECT rate_limit, last_start_at FROM jobyard.lanes
    WHERE app = $app AND queue = l.queue AND tenant = l.tenant AND key = l.key LIMIT 1
) r ON true

-- name: with_jobs
SELECT * FROM jobyard.lanes_with_jobs($app, $queue, $tenant, $key, false) LIMIT $most

-- name: note_starts
INSERT INTO jobyard.lanes (app, queue, tenant, key, last_start_at)
SELECT $app, * FROM ITEMS(queue text, tenant text, key text, last_start_at timestamptz) l
ON CONFLICT (app, queue, tenant, key) DO UPDATE SET last_start_at = excluded.last_start_at

-- name: set_rates
INSERT INTO jobyard.lanes AS old (app, queue, tenant, key, rate_limit, last_start_at)
SELECT $app, * FROM ITEMS(queue text, tenant text, key text, rate_limit integer, last_start_at timestamptz) l
ON CONFLICT (app, queue, tenant, key) DO UPDATE
SET rate_limit = excluded.rate_limit, last_start_at = coalesce(excluded.last_start_at, old.last_start_at)
