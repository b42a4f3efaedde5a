-- name: last_calls
SELECT f.id, c.position + (c.kind <> 'wait_for' OR c.finished_at IS NOT NULL)::integer, c.size FROM unnest($ids::bigint[]) f (id),
LATERAL (SELECT * FROM jobyard.calls WHERE job_id = f.id ORDER BY position DESC LIMIT 1) c

-- name: calls
SELECT position, size, kind, name, children, counts FROM jobyard.calls WHERE job_id = $job_id ORDER BY position

-- name: changed
SELECT ARRAY(SELECT id FROM jobyard.live_jobs WHERE app = $app AND reason = 'changed' AND id > $after ORDER BY id LIMIT $most)

-- name: ancestors
WITH RECURSIVE waiting (id) AS (
    SELECT $id::bigint
    UNION
    SELECT c.flow_id FROM waiting, LATERAL (
        (SELECT flow_id FROM jobyard.children WHERE job_id = waiting.id AND is_own AND state = 'open' LIMIT 1)
        UNION ALL
        (SELECT flow_id FROM jobyard.children WHERE job_id = waiting.id AND NOT is_own AND state = 'open' LIMIT 100)
    ) c
)
SELECT ARRAY(SELECT id FROM waiting WHERE id <> $id LIMIT 1000)

-- name: add_calls
-- A call takes the place of a wait that has yet to take a signal.
INSERT INTO jobyard.calls AS old (
    job_id, position, size, started_at, finished_at, kind, name, value, error_type, error, signals, until, schema, children, counts
)
SELECT job_id, position, size, started_at, finished_at, kind, name, value, error_type, error, signals::jsonb, until, schema,
    children, counts
FROM ITEMS(
    job_id bigint, position integer, size integer, started_at timestamptz, finished_at timestamptz, kind text, name text,
    value json, error_type text, error text, signals json, until timestamptz, schema json, children integer, counts jsonb
) given
ON CONFLICT (job_id, position) DO UPDATE SET
    started_at = CASE WHEN (old.kind, old.name) = (excluded.kind, excluded.name) THEN old.started_at ELSE excluded.started_at END,
    size = excluded.size, finished_at = excluded.finished_at, kind = excluded.kind, name = excluded.name, value = excluded.value,
    error_type = excluded.error_type, error = excluded.error, signals = excluded.signals, until = excluded.until,
    schema = excluded.schema, children = excluded.children, counts = excluded.counts

-- name: amend_calls
-- Here and below, the subquery leaves the planner no way but to look up each row.
UPDATE jobyard.calls c SET counts = u.counts, finished_at = CASE
    WHEN c.kind = 'sleep' THEN u.finished_at
    WHEN c.kind = 'undo' OR u.finished_at IS NOT NULL THEN coalesce(c.finished_at, u.finished_at)
END
FROM ITEMS(job_id bigint, position integer, finished_at timestamptz, counts jsonb) u
WHERE c.ctid = (SELECT ctid FROM jobyard.calls WHERE job_id = u.job_id AND position = u.position)

-- name: forget_calls
DELETE FROM jobyard.calls WHERE ctid = ANY (ARRAY(
    SELECT c.ctid FROM ITEMS(job_id bigint, position integer) f,
    LATERAL (SELECT ctid FROM jobyard.calls WHERE job_id = f.job_id AND position >= f.position OFFSET 0) c
))

-- name: add_children
-- They take the place of those of a call that broke off, or was forgotten.
INSERT INTO jobyard.children (flow_id, position, number, size, is_undo, type, job)
SELECT * FROM ITEMS(flow_id bigint, position integer, number integer, size integer, is_undo boolean, type text, job json) given
ON CONFLICT (flow_id, position, number) DO UPDATE SET
    size = excluded.size, is_undo = excluded.is_undo, type = excluded.type, job = excluded.job,
    job_id = NULL, is_own = false, state = NULL, reason = NULL, error = NULL, result = NULL

-- name: shift_children
UPDATE jobyard.children c SET job_id = u.job_id, is_own = u.is_own, state = u.state, reason = u.reason, error = u.error,
    job = CASE WHEN u.state IS DISTINCT FROM 'completed' THEN c.job END,
    result = CASE WHEN u.state = 'completed' THEN coalesce(u.result, (SELECT result FROM jobyard.finished_jobs WHERE id = u.job_id)) END
FROM ITEMS(
    flow_id bigint, position integer, number integer, job_id bigint, is_own boolean, state text, reason text, error text, result json
) u
WHERE c.ctid = (SELECT ctid FROM jobyard.children WHERE flow_id = u.flow_id AND position = u.position AND number = u.number)

-- name: add_signals
INSERT INTO jobyard.signals (job_id, at, name, by, value, state, error)
SELECT * FROM ITEMS(job_id bigint, at timestamptz, name text, by text, value json, state text, error text) given

-- name: use_signals
UPDATE jobyard.signals s SET state = u.state, error = u.error, value = CASE WHEN u.state <> 'taken' THEN s.value END
FROM ITEMS(job_id bigint, id bigint, state text, error text) u
WHERE s.ctid = (SELECT ctid FROM jobyard.signals WHERE job_id = u.job_id AND id = u.id AND state || '' = 'untaken')
