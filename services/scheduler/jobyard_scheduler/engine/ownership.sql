-- name: owners
SELECT name AS app, version, scheduler, (SELECT {epoch}) AS server_epoch
FROM jobyard.apps LEFT JOIN LATERAL (SELECT scheduler FROM jobyard.owners WHERE app = name LIMIT 1) owner ON true

-- name: take
-- Only from an owner that was found silent, so of two schedulers that try at once, one gets it.
INSERT INTO jobyard.owners AS old (app, scheduler)
SELECT app, $scheduler_id FROM unnest($apps::text[]) app ORDER BY app
ON CONFLICT (app) DO UPDATE SET scheduler = excluded.scheduler, epoch = old.epoch + 1
WHERE old.scheduler IS NULL OR old.scheduler = ANY ($silent::text[])

-- name: hand_over
UPDATE jobyard.owners SET scheduler = given.successor, epoch = epoch + 1
FROM unnest($apps::text[], $successors::text[]) given (app, successor)
WHERE owners.app = given.app AND scheduler = $scheduler_id
