-- name: shift
WITH outdated AS MATERIALIZED (
    SELECT d.*, p.parent_id, p.was, p.now
    FROM ITEMS(parent_id bigint, was text, now text) p,
    LATERAL (
        SELECT job_id FROM jobyard.dependencies WHERE parent_id = p.parent_id AND standing = p.was
        ORDER BY job_id LIMIT $most
    ) d
    LIMIT $most
)
UPDATE jobyard.dependencies d SET standing = CASE WHEN d.always AND o.now = 'broken' THEN 'met' ELSE o.now END
FROM outdated o WHERE (d.parent_id, d.standing, d.job_id) = (o.parent_id, o.was, o.job_id)
RETURNING d.job_id, d.parent_id, o.was, d.standing

-- name: replace_unsettled
WITH settled AS (
    DELETE FROM jobyard.unsettled u USING unnest($done::bigint[]) done (id) WHERE u.app = $app AND u.job_id = done.id
)
INSERT INTO jobyard.unsettled (app, job_id) SELECT $app, unnest($left::bigint[]) ON CONFLICT DO NOTHING
