-- name: add_app
INSERT INTO jobyard.apps (name) VALUES ($app) ON CONFLICT DO NOTHING

-- name: add_release
WITH superseded AS (
    UPDATE jobyard.releases SET awaited_until = NULL WHERE app = $app AND release <> $release AND awaited_until > now() AND $ahead
)
INSERT INTO jobyard.releases (app, release, version, types, declaration, awaited_until)
VALUES (
    $app, $release, $version, $types, $declaration,
    now() + CASE WHEN $ahead THEN interval '15 minutes' ELSE interval '10 seconds' END
)
ON CONFLICT (app, release) DO UPDATE SET awaited_until = excluded.awaited_until

-- name: out_of_step
SELECT app FROM jobyard.release_states
GROUP BY app
HAVING bool_or(has_server AND awaited) OR bool_or(has_server OR awaited) AND bool_or(in_force <> (has_server OR awaited))

-- name: mark_in_force
WITH marked AS (
    UPDATE jobyard.releases r SET in_force = s.has_server OR s.awaited,
        awaited_until = CASE WHEN NOT s.has_server THEN r.awaited_until END
    FROM jobyard.release_states s
    WHERE r.app = $app AND s.app = $app AND s.release = r.release AND (s.has_server OR s.awaited OR s.in_force)
    RETURNING r.*
)
SELECT release, rank, version, declaration FROM marked WHERE in_force

-- name: raise_version
UPDATE jobyard.apps SET version = version + 1 WHERE name = $app RETURNING version

-- name: define
INSERT INTO jobyard.definitions AS old (app, kind, name, release, defaults, args_schema, earlier_args_schemas, alias_of, revision)
SELECT $app, kind, name, release, defaults, args_schema::json, coalesce(earlier_args_schemas, '{}'), alias_of, $version
FROM jsonb_to_recordset($definitions)
    d (kind text, name text, release text, defaults jsonb, args_schema text, earlier_args_schemas text[], alias_of text)
ON CONFLICT (app, kind, name) DO UPDATE
SET release = excluded.release, defaults = excluded.defaults, args_schema = excluded.args_schema,
    earlier_args_schemas = excluded.earlier_args_schemas, alias_of = excluded.alias_of,
    revision = excluded.revision, changed_at = excluded.changed_at, retired = false, deleted = false,
    id = CASE WHEN old.deleted THEN excluded.id ELSE old.id END
WHERE (old.release IS DISTINCT FROM excluded.release OR old.retired) AND old.creator IS NULL

-- name: retire
-- Returns the names that code declares but that are taken.
WITH retired AS (
    UPDATE jobyard.definitions SET retired = true, revision = $version
    WHERE app = $app AND kind = 'task' AND creator IS NULL AND NOT (retired OR deleted) AND NOT $declared::jsonb ? name
        AND ($types::jsonb ? name OR EXISTS (SELECT FROM jobyard.release_states WHERE app = $app AND has_server))
)
SELECT name FROM jobyard.definitions WHERE app = $app AND kind = 'task' AND creator IS NOT NULL AND $declared ? name
