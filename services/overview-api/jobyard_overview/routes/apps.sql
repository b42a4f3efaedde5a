-- name: definitions
SELECT d.*, coalesce(r.version, d.release) AS version
FROM jobyard.definitions d LEFT JOIN jobyard.releases r USING (app, release)
WHERE d.kind = $kind AND d.app = ANY ($apps) AND ($name::text IS NULL OR d.name = $name) AND d.name > $after
    AND ($system OR NOT (d.defaults || d.overrides) @> '{"system": true}')
ORDER BY d.name LIMIT $most
