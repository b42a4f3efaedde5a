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

-- name: later_lanes
-- An earlier job in a lane waits only for yet earlier ones, so the search stops there.
WITH RECURSIVE awaited (by_job, since, id, queue, tenant, key) AS (
    SELECT given.id, j.lane_position, given.id, NULL::text COLLATE "C", NULL::text COLLATE "C", NULL::text COLLATE "C"
    FROM unnest($ids::bigint[]) given (id),
    LATERAL (SELECT lane_position FROM jobyard.finished_jobs WHERE id = given.id LIMIT 1) j
    UNION
    SELECT a.by_job, a.since, d.parent_id, p.queue, coalesce(p.lane_tenant, ''), coalesce(p.key, '')
    FROM awaited a,
    LATERAL (SELECT parent_id FROM jobyard.dependencies WHERE job_id = a.id AND standing || '' = 'open' OFFSET 0) d,
    LATERAL (SELECT * FROM jobyard.live_jobs WHERE id = d.parent_id LIMIT 1) p
    WHERE p.queue IS NULL OR p.lane_position > a.since
)
SELECT DISTINCT by_job, queue, tenant, key FROM awaited WHERE queue IS NOT NULL
