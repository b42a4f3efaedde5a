-- name: shift
WITH outdated AS MATERIALIZED (
    SELECT d.place, p.was, p.now
    FROM ITEMS(parent_id bigint, was text, now text) p,
    LATERAL (
        -- Written so that only the primary key gives this order.
        SELECT ctid AS place FROM jobyard.dependencies WHERE parent_id = ANY (ARRAY[p.parent_id]) AND standing = p.was
        ORDER BY parent_id, job_id LIMIT $most
    ) d
    LIMIT $most
)
UPDATE jobyard.dependencies d SET standing = CASE WHEN d.always AND o.now = 'broken' THEN 'met' ELSE o.now END
FROM outdated o WHERE d.ctid = o.place
RETURNING d.job_id, d.parent_id, o.was, d.standing

-- name: replace_unsettled
WITH settled AS (
    DELETE FROM jobyard.unsettled u USING unnest($done::bigint[]) done (id) WHERE u.app = $app AND u.job_id = done.id
)
INSERT INTO jobyard.unsettled (app, job_id) SELECT $app, unnest($left::bigint[]) ON CONFLICT DO NOTHING
