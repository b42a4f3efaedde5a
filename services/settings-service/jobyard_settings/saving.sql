-- name: is_repeat
SELECT EXISTS (SELECT FROM jobyard.audit WHERE request_key = $key AND by = $by)

-- name: announce
WITH raised AS (UPDATE jobyard.apps SET version = $version WHERE name = $app)
INSERT INTO jobyard.outbox (app, at, events) VALUES ($app, clock_timestamp(), $events)
