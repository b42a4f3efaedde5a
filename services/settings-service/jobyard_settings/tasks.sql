-- name: create
-- In a deleted task's place, it gets an id of its own, and so none of that one's runs or state.
INSERT INTO jobyard.definitions (app, kind, name, type, args, tenant, content, creator, defaults, revision)
VALUES ($app, 'task', $name, $type, $args, $tenant, $content, $creator, $defaults, $revision)
ON CONFLICT (app, kind, name) DO UPDATE
SET id = excluded.id, deleted = false, type = excluded.type, args = excluded.args, tenant = excluded.tenant,
    content = excluded.content, creator = excluded.creator, defaults = excluded.defaults,
    revision = excluded.revision, changed_at = excluded.changed_at

-- name: change
UPDATE jobyard.definitions
SET type = $type, args = $args, tenant = $tenant, content = $content, defaults = $defaults, revision = $revision,
    changed_at = clock_timestamp()
WHERE app = $app AND kind = 'task' AND name = $name
