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
SELECT type, coalesce(tenant, '') AS tenant, count(*) AS jobs FROM jobyard.jobs
WHERE app = $app AND token IS NOT NULL GROUP BY 1, 2

-- name: starts
SELECT l.name, s.tenant, min(s.at), sum(s.jobs)
FROM unnest($names::text[], $since::timestamptz[]) l (name, since)
JOIN jobyard.starts s ON s.app = $app AND s.limit_name = l.name AND s.at > l.since
GROUP BY 1, 2 HAVING sum(s.jobs) > 0 ORDER BY 3

-- name: matching
SELECT id FROM jobyard.all_jobs WHERE {where} ORDER BY {order} LIMIT $most

-- name: kinds
SELECT *, kind::text AS name, 'waiting' AS state FROM (SELECT DISTINCT {kind} FROM jobyard.all_jobs WHERE {where})
    kind (app, type, queue, tenant, slots, newest_only, reason, due_at, in_blocked_lane)
