-- name: matching
SELECT id, state, reason FROM jobyard.all_jobs WHERE {where} ORDER BY {rank}, lane_position, id

-- name: remember
WITH forgotten AS (DELETE FROM jobyard.dry_runs WHERE as_of < now() - interval '1 hour')
INSERT INTO jobyard.dry_runs (caller, as_of, ids) VALUES ($caller, $as_of, $ids::bigint[]) ON CONFLICT DO NOTHING

-- name: remembered
SELECT ids FROM jobyard.dry_runs WHERE as_of = $as_of AND caller = $caller AND as_of >= now() - interval '1 hour'
