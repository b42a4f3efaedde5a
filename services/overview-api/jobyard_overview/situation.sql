-- name: servers
-- A lost server is shown until one of the same name takes its place.
SELECT s.*, coalesce(r.version, s.release) AS version
FROM jobyard.servers s LEFT JOIN jobyard.releases r USING (app, release)
WHERE s.app <> 'system' AND (s.state IN ('active', 'draining') OR s.state IN ('lost', 'crashed') AND NOT EXISTS (
    SELECT FROM jobyard.servers other WHERE (other.app, other.name) = (s.app, s.name) AND other.seen_at > s.seen_at
))
ORDER BY s.app, s.name
