-- name: types
SELECT name, alias_of, release, revision, defaults, args_schema::text, earlier_args_schemas
FROM jobyard.definitions WHERE app = $app AND kind = 'type'

-- name: take_over
UPDATE jobyard.definitions new SET overrides = old.overrides, pause = old.pause
FROM jobyard.definitions old
WHERE (new.app, new.kind, new.name) = ($app, 'type', $name) AND (old.app, old.kind, old.name) = ($app, 'type', $old_name)

-- name: keep_in_step
-- All names of a type get its overrides and its pause, and one revision, so that a save may name any of them.
-- Only types that have or had aliases reach the join. Statistics may be from before thousands of types were declared.
WITH families AS MATERIALIZED (
    SELECT coalesce(alias_of, name) AS name, array_agg(name::text ORDER BY name) AS names, max(revision) = $version AS has_changed
    FROM jobyard.definitions WHERE app = $app AND kind = 'type'
    GROUP BY 1 HAVING count(*) > 1 OR max(cardinality(other_names)) > 0
), members AS MATERIALIZED (
    SELECT member.name, array_remove(f.names, member.name) AS other_names, f.has_changed, type.overrides, type.pause
    FROM families f, unnest(f.names) member (name),
    LATERAL (SELECT overrides, pause FROM jobyard.definitions WHERE (app, kind, name) = ($app, 'type', f.name) LIMIT 1) type
)
UPDATE jobyard.definitions d SET overrides = m.overrides, pause = m.pause, other_names = m.other_names, revision = $version
FROM members m
WHERE (d.app, d.kind, d.name) = ($app, 'type', m.name) AND (d.other_names <> m.other_names OR m.has_changed AND m.other_names <> '{}')
