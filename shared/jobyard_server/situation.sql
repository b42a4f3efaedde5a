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

-- name: starts
-- A tenant's own rate may have another period than the limit's, whose tenant is null.
WITH periods AS (SELECT * FROM jsonb_to_recordset($periods) p (name text, tenant text, since timestamptz))
SELECT l.name, s.tenant, s.key, min(s.at), sum(s.jobs)
FROM (SELECT name, min(since) AS earliest, min(since) FILTER (WHERE tenant IS NULL) AS since FROM periods GROUP BY 1) l
JOIN jobyard.starts s ON s.app = $app AND s.limit_name = l.name AND s.at > l.earliest
LEFT JOIN periods own ON own.name = l.name AND own.tenant = s.tenant
WHERE s.at > coalesce(own.since, l.since)
GROUP BY 1, 2, 3 HAVING sum(s.jobs) > 0 ORDER BY 4

-- name: matching
SELECT id FROM jobyard.all_jobs WHERE {where} ORDER BY {order} LIMIT $most

-- name: kinds
SELECT *, kind::text AS name, 'waiting' AS state FROM (SELECT DISTINCT {kind} FROM jobyard.all_jobs WHERE {where})
    kind (app, type, queue, tenant, gate_keys, slots, newest_only, reason, due_at, in_blocked_lane)
