-- name: steps
SELECT c.position, c.kind, c.name, c.started_at, c.finished_at, c.until, c.error_type, c.error, c.signals, c.children, c.counts,
    left(CASE WHEN c.kind = 'run' THEN child.result ELSE c.value END::text, $value_chars) AS value,
    CASE WHEN c.finished_at IS NULL THEN c.schema END AS schema,
    (SELECT flow #> '{changed, calls}' FROM jobyard.jobs WHERE id = $job_id LIMIT 1) @> to_jsonb(c.position) AS differs,
    child.job_id AS child_id, child.type AS child_type, made.is_visible,
    -- A `run` keeps the outcome that its flow was given. An undo job can be retried by itself later.
    CASE WHEN child.state = 'open' OR c.kind = 'undo' THEN coalesce(made.state, nullif(child.state, 'open')) ELSE child.state END AS child_state,
    CASE WHEN made.state IS NOT NULL AND (child.state = 'open' OR c.kind = 'undo') THEN made.error ELSE child.error END AS child_error
FROM unnest($positions::integer[]) WITH ORDINALITY wanted (position, number)
CROSS JOIN LATERAL (SELECT * FROM jobyard.calls WHERE job_id = $job_id AND position = wanted.position LIMIT 1) c
LEFT JOIN LATERAL (
    SELECT * FROM jobyard.children
    WHERE flow_id = $job_id AND position = c.position AND number = 0 AND c.kind IN ('run', 'undo') AND c.children > 0 LIMIT 1
) child ON true
LEFT JOIN LATERAL (
    SELECT state, error, ({visible}) IS true AS is_visible FROM jobyard.all_jobs WHERE id = child.job_id LIMIT 1
) made ON true
ORDER BY wanted.number

-- name: signal_ids
SELECT id FROM jobyard.signals WHERE job_id = $job_id AND id >= $first_id AND state <> 'taken' ORDER BY id LIMIT $most

-- name: signals
SELECT id, name, state, by, at, left(value::text, $value_chars) AS value, error FROM jobyard.signals
WHERE job_id = $job_id AND id = ANY ($ids::bigint[]) ORDER BY id

-- name: awaited_schema
SELECT schema FROM (SELECT * FROM jobyard.calls WHERE job_id = $job_id ORDER BY position DESC LIMIT 1) last
WHERE finished_at IS NULL AND signals ? $name

-- name: last_run_all
SELECT position FROM jobyard.calls WHERE job_id = $job_id AND kind = 'run_all' AND children > 0 ORDER BY position DESC LIMIT 1

-- name: undo_calls
-- In the order in which they run, but for those that failed, which come first.
SELECT position, count(*) OVER () AS total FROM jobyard.calls c
WHERE job_id = $job_id AND kind = 'undo' AND children > 0
ORDER BY (
    SELECT state NOT IN ('open', 'completed') FROM jobyard.children WHERE flow_id = $job_id AND position = c.position AND number = 0
) IS NOT true, position DESC
LIMIT $most

-- name: unfinished_children
-- Among a million children, only the index of parents finds the unfinished ones at once. It lacks a job that was there
-- already with the same unique key, so a call's first children are looked at too.
SELECT id FROM jobyard.live_jobs WHERE {visible} AND id = ANY (
    ARRAY(SELECT id FROM jobyard.live_jobs WHERE parent = $job_id AND is_child ORDER BY id LIMIT $most)
    || ARRAY(SELECT job_id FROM jobyard.children WHERE flow_id = $job_id AND position = $position AND number < 1000 AND state = 'open')
) ORDER BY id + 0 LIMIT $most

-- name: of_call
-- Those of a flow's jobs that are children of this call, and not of another, nor undo jobs.
SELECT id FROM unnest($ids::bigint[]) id
WHERE (SELECT bool_or(flow_id = $job_id AND position = $position) FROM jobyard.children WHERE job_id = id AND is_own)

-- name: first_of_names
SELECT ARRAY(SELECT min(position) FROM jobyard.calls WHERE job_id = $job_id AND name = ANY ($names::text[]) GROUP BY name)
