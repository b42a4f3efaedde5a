-- name: of_jobs
SELECT flow_id, position, number, job_id, is_own, is_undo, state, reason, error FROM (
    SELECT c.* FROM unnest($ids::bigint[]) j (id),
    LATERAL (SELECT * FROM jobyard.children WHERE job_id = j.id AND is_own LIMIT 1) c
    UNION ALL
    SELECT c.* FROM unnest($over::bigint[]) j (id),
    LATERAL (SELECT * FROM jobyard.children WHERE job_id = j.id AND NOT is_own AND state = 'open' LIMIT $most) c
) found
