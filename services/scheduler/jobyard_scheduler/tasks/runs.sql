-- name: states
SELECT {columns} FROM jobyard.task_states WHERE app = $app

-- name: oldest_in_windows
SELECT w.task_id, t.runs, t.failures
FROM unnest($ids::bigint[], $starts::timestamptz[]) w (task_id, start),
LATERAL (
    SELECT runs, failures FROM jobyard.task_tallies WHERE task_id = w.task_id AND ended_at > w.start
    ORDER BY ended_at LIMIT 1
) t

-- name: write
INSERT INTO jobyard.task_states (app, {columns})
SELECT $app, {columns} FROM jsonb_populate_recordset(NULL::jobyard.task_states, $states)
ON CONFLICT (task_id) DO UPDATE SET ({columns}) = ({excluded})

-- name: add_tallies
INSERT INTO jobyard.task_tallies (task_id, runs, failures, needed_until, ended_at)
SELECT *, $now::timestamptz FROM ITEMS(task_id bigint, runs bigint, failures bigint, needed_until timestamptz) given

-- name: delete
DELETE FROM jobyard.task_states WHERE task_id = ANY ($ids::bigint[])

-- name: delete_averages
DELETE FROM jobyard.averages WHERE app = $app AND name = ANY ($names::text[])
