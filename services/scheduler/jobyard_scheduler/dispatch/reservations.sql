-- name: of_app
SELECT server_id, at, server, jobs FROM jobyard.reservations WHERE app = $app

-- name: add
INSERT INTO jobyard.reservations (app, at, server_id, server, jobs)
SELECT $app, $now, * FROM ITEMS(server_id text, server text, jobs bytea) given

-- name: delete
DELETE FROM jobyard.reservations WHERE ctid = ANY (ARRAY(
    SELECT (SELECT ctid FROM jobyard.reservations WHERE app = $app AND server_id = old.server_id AND at = old.at)
    FROM ITEMS(server_id text, at timestamptz) old
))

-- name: args
-- This sees the tables as they were before the turn, which may have retried the job.
SELECT id, coalesce(
    (SELECT args FROM jobyard.live_jobs WHERE id = wanted.id LIMIT 1),
    (SELECT args FROM jobyard.finished_jobs WHERE id = wanted.id LIMIT 1))
FROM unnest($ids::bigint[]) wanted (id)
