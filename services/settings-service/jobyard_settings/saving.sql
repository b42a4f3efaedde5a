-- name: announce
WITH raised AS (UPDATE jobyard.apps SET version = $version WHERE name = $app)
INSERT INTO jobyard.outbox (app, at, events) VALUES ($app, clock_timestamp(), $events)

-- name: delete
-- The row stays, emptied, so that whoever reads only what has changed learns of the deletion.
UPDATE jobyard.definitions
SET deleted = true, release = NULL, type = NULL, args = NULL, tenant = NULL, content = NULL, creator = NULL,
    pause = NULL, defaults = '{}', overrides = '{}', revision = $revision
WHERE app = $app AND kind = $kind AND name = $name
