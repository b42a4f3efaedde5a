-- name: of_app
SELECT topic, array_agg(job_id) FROM jobyard.unsettled WHERE app = $app GROUP BY topic

-- name: add
INSERT INTO jobyard.unsettled (app, topic, job_id) SELECT $app, $topic, unnest($ids::bigint[])

-- name: delete
DELETE FROM jobyard.unsettled WHERE app = $app AND topic = $topic AND job_id = ANY ($ids::bigint[])
