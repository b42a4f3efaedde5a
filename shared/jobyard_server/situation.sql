-- name: servers
-- A lost server is shown until one of the same name takes its place.
SELECT s.*, coalesce(r.version, s.release) AS version, coalesce(w.enough_of, '{}') AS enough_of
FROM jobyard.servers s LEFT JOIN jobyard.releases r USING (app, release)
LEFT JOIN jobyard.current_waits w ON w.server_id = s.id
WHERE s.app <> 'system' AND (s.state IN ('active', 'draining') OR s.state IN ('lost', 'crashed') AND NOT EXISTS (
    SELECT FROM jobyard.servers other WHERE (other.app, other.name) = (s.app, s.name) AND other.seen_at > s.seen_at
))
ORDER BY s.app, s.name

-- name: running
SELECT type, coalesce(tenant, ''), coalesce(gate_keys, ''), count(*) FROM jobyard.jobs
WHERE app = $app AND token IS NOT NULL GROUP BY 1, 2, 3

-- name: shared_starts
SELECT l.name, '', '', s.* FROM ITEMS(name text, since timestamptz) l, LATERAL (
    SELECT min(at), sum(jobs) FROM jobyard.starts WHERE app = $app AND limit_name = l.name AND at > l.since HAVING sum(jobs) > 0
) s

-- name: split_starts
-- Null stands for all tenants, or all keys.
SELECT tenant, key, min(at), sum(jobs) FROM jobyard.starts
WHERE app = $app AND limit_name = $name AND at > $since
    AND ($tenants::text[] IS NULL OR tenant = ANY ($tenants)) AND ($keys::text[] IS NULL OR key = ANY ($keys))
GROUP BY 1, 2 HAVING sum(jobs) > 0

-- name: matching
SELECT id FROM jobyard.all_jobs WHERE {where} ORDER BY {order} LIMIT $most

-- name: kinds
SELECT *, kind::text AS name, 'waiting' AS state FROM (SELECT DISTINCT {kind} FROM jobyard.all_jobs WHERE {where})
    kind (app, type, queue, tenant, gate_keys, slots, newest_only, reason, due_at, in_blocked_lane)
