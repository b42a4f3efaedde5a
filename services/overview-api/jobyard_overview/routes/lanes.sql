-- name: lanes
WITH in_lanes AS NOT MATERIALIZED (
    SELECT *, coalesce(key, '') AS lane FROM jobyard.jobs WHERE app = $app AND queue = $queue AND lane_role IS NOT NULL
), held AS (
    SELECT k.key, first.* FROM (
        SELECT key FROM jobyard.lane_keys($app, $queue, $after) WHERE $only::text IS NULL
        UNION ALL SELECT $only WHERE $only IS NOT NULL
    ) k, LATERAL (
        SELECT id AS first_job, CASE
            WHEN state = 'running' THEN 'running'
            WHEN lane_role = 'blocking' THEN CASE state WHEN 'waiting' THEN 'unknown' ELSE 'error' END
            WHEN paused OR $is_paused OR type = ANY ($paused_types) THEN 'paused'
            ELSE 'waiting'
        END AS status
        FROM (SELECT * FROM in_lanes WHERE lane = k.key ORDER BY lane_position LIMIT 1) job WHERE {where}
    ) first
    WHERE $status::text IS NULL OR first.status = $status
    LIMIT $most
), empty AS (
    SELECT key, NULL::bigint, 'empty' FROM jobyard.lanes l
    WHERE app = $app AND queue = $queue AND rate_limit IS NOT NULL AND $sees_empty AND coalesce($status, 'empty') = 'empty'
        AND ($after IS NULL OR key > $after) AND ($only IS NULL OR key = $only)
        AND NOT EXISTS (SELECT FROM in_lanes WHERE lane = l.key)
    ORDER BY key LIMIT $most
)
SELECT page.*,
    (SELECT count(*) FROM in_lanes WHERE lane = page.key AND {where}) AS length,
    (SELECT rate_limit FROM jobyard.lanes WHERE app = $app AND queue = $queue AND key = page.key)
FROM (
    SELECT key COLLATE "C", first_job, status FROM held UNION ALL SELECT * FROM empty ORDER BY key LIMIT $most
) page

-- name: lane_jobs
SELECT id, lane_position FROM jobyard.jobs
WHERE app = $app AND queue = $queue AND coalesce(key, '') = $key AND lane_role IS NOT NULL AND lane_position > $after
    AND {where}
ORDER BY lane_position LIMIT $most
