-- name: types
SELECT name, alias_of, release, revision, defaults, args_schema::text, earlier_args_schemas
FROM jobyard.definitions WHERE app = $app AND kind = 'type'

-- name: take_over
UPDATE jobyard.definitions new SET overrides = old.overrides, pause = old.pause
FROM jobyard.definitions old
WHERE (new.app, new.kind, new.name) = ($app, 'type', $name) AND (old.app, old.kind, old.name) = ($app, 'type', $old_name)

-- name: keep_in_step
-- All names of a type get its overrides and its pause, and one revision, so that a save may name any of them.
WITH families AS (
    SELECT coalesce(alias_of, name) AS name, array_agg(name::text ORDER BY name) AS names, max(revision) = $version AS has_changed
    FROM jobyard.definitions WHERE app = $app AND kind = 'type' GROUP BY 1
)
UPDATE jobyard.definitions d
SET overrides = type.overrides, pause = type.pause, other_names = array_remove(f.names, d.name), revision = $version
FROM families f, unnest(f.names) member (name), jobyard.definitions type
WHERE (d.app, d.kind, d.name) = ($app, 'type', member.name) AND (type.app, type.kind, type.name) = ($app, 'type', f.name)
    AND (d.other_names <> array_remove(f.names, d.name) OR f.has_changed AND cardinality(f.names) > 1)
