-- name: apps
SELECT name, {epoch} AS epoch, version FROM jobyard.apps

-- name: changed_definitions
SELECT * FROM jobyard.definitions WHERE app = $app AND revision > $since AND NOT (deleted AND $since = 0)

-- name: other_releases
SELECT release, types, version, rank FROM jobyard.releases WHERE app = $app AND release <> ALL ($known::text[])
