-- name: create
INSERT INTO jobyard.definitions (app, kind, name, defaults, revision) VALUES ($app, 'queue', $name, $defaults, $revision)
ON CONFLICT (app, kind, name) DO UPDATE SET deleted = false, defaults = excluded.defaults, revision = excluded.revision

-- name: releases_in_force
SELECT release FROM jobyard.releases WHERE app = $app AND in_force

-- name: holds_jobs
SELECT EXISTS (SELECT FROM jobyard.jobs WHERE app = $app AND queue = $name AND lane_role IS NOT NULL)
    OR EXISTS (SELECT FROM jobyard.inbox WHERE app = $app AND options ->> 'queue' = $name)

-- name: set_pause
UPDATE jobyard.definitions SET pause = $pause, revision = $revision WHERE app = $app AND kind = $kind AND name = $name
