-- name: record
-- One app's executor cannot speak for another's.
INSERT INTO jobyard.waits (server_id, reported_at, enough_of, job_ids, tokens, awaited, seconds)
SELECT id, now(), $enough_of, $job_ids::bigint[], $tokens::bigint[], $awaited::bigint[], $seconds
FROM jobyard.servers WHERE id = $server_id AND app = $app
ON CONFLICT (server_id) DO UPDATE SET
    reported_at = excluded.reported_at, enough_of = excluded.enough_of, job_ids = excluded.job_ids,
    tokens = excluded.tokens, awaited = excluded.awaited, seconds = excluded.seconds
RETURNING true

-- name: waits
-- The newest first.
SELECT w.job_id, w.token, w.awaited, server_id, reported - w.seconds AS since, reported
FROM jobyard.current_waits s, date_part('epoch', reported_at) reported,
    unnest(s.job_ids, s.tokens, s.awaited, s.seconds) w (job_id, token, awaited, seconds)
ORDER BY since DESC

-- name: jobs
-- These jobs, and all that their dependencies, children and lanes make them wait for. A job's first hundred open
-- dependencies or children and its lane's first job are enough, since the others take their turn as those end.
WITH RECURSIVE unfinished AS NOT MATERIALIZED (
    SELECT id, app, type, queue, tenant, gate_keys, slots, newest_only, state, due_at, token, stop, first AS first_in_lane,
        array_remove(waits_for[:100] || first || ARRAY(
            SELECT id FROM jobyard.live_jobs WHERE j.reason = 'children' AND parent = j.id AND is_child ORDER BY id LIMIT 100
        ), NULL) AS after
    FROM jobyard.all_jobs j, LATERAL (SELECT (first_in_lane ->> 'id')::bigint OFFSET 0) lane (first)
    WHERE state = 'waiting' OR token IS NOT NULL
), reached AS (
    SELECT job.* FROM unnest($ids::bigint[]) wanted (id),
    LATERAL (SELECT * FROM unfinished WHERE id = wanted.id LIMIT 1) job
    UNION
    SELECT job.* FROM reached, unnest(reached.after) wanted (id),
    LATERAL (SELECT * FROM unfinished WHERE id = wanted.id LIMIT 1) job
)
SELECT * FROM reached LIMIT $most
