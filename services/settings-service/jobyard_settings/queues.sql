-- name: create
INSERT INTO jobyard.definitions (app, kind, name, defaults, revision) VALUES ($app, 'queue', $name, $defaults, $revision)
ON CONFLICT (app, kind, name) DO UPDATE SET deleted = false, defaults = excluded.defaults, revision = excluded.revision

-- name: releases_in_force
SELECT release FROM jobyard.releases WHERE app = $app AND in_force

-- name: holds_jobs
SELECT jobyard.queue_holds_jobs($app, $name)

-- name: set_pause
UPDATE jobyard.definitions SET pause = $pause, revision = $revision WHERE app = $app AND kind = $kind AND name = $name
