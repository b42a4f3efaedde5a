-- name: next_undo
-- An undo call whose error was caught has no job.
SELECT f.job_id, c.position FROM ITEMS(job_id bigint, below integer) f,
LATERAL (
    SELECT position FROM jobyard.calls WHERE job_id = f.job_id AND position < f.below AND kind = 'undo' AND children = 1
    ORDER BY position DESC LIMIT 1
) c

-- name: children
SELECT * FROM (
    SELECT c.flow_id, c.position, number, job_id, is_own, is_undo, state, reason, error, CASE WHEN may_start THEN job END AS job,
        sum(CASE WHEN may_start THEN size ELSE 0 END) OVER (ROWS UNBOUNDED PRECEDING) AS bytes
    FROM ITEMS(flow_id bigint, position integer, next integer, below integer, is_stopping boolean) f,
    LATERAL (
        SELECT *, NOT f.is_stopping AND coalesce(state, '') NOT IN ('open', 'completed') AS may_start FROM jobyard.children
        WHERE flow_id = f.flow_id AND position = f.position AND number >= f.next AND number < f.below ORDER BY number OFFSET 0
    ) c
) sized
WHERE bytes <= $most_bytes::bigint
