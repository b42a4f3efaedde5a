-- name: lanes
-- A lane's status and first job are those of the first job that the caller sees.
-- `$tenants` lists those whose lanes to show, in order. A null in it stands for all.
WITH in_lanes AS NOT MATERIALIZED (
    SELECT *, coalesce(lane_tenant, '') AS of_tenant, coalesce(key, '') AS of_key FROM jobyard.jobs
    WHERE app = $app AND queue = $queue AND lane_role IS NOT NULL
), held AS (
    SELECT l.*, first.* FROM unnest($tenants::text[]) wanted (tenant), LATERAL (
        SELECT * FROM jobyard.lanes_with_jobs(
            $app, $queue, coalesce(wanted.tenant, $from_tenant),
            CASE WHEN wanted.tenant <> $from_tenant THEN '' ELSE $from_key::text END, wanted.tenant IS NOT NULL
        ) WHERE ($only::text IS NULL OR wanted.tenant IS NULL) AND key = coalesce($only, key)
        UNION ALL
        SELECT wanted.tenant, $only WHERE wanted.tenant IS NOT NULL AND $only IS NOT NULL
            AND (wanted.tenant COLLATE "C", $only COLLATE "C") >= ($from_tenant, $from_key)
    ) l, LATERAL (
        SELECT id AS first_job, CASE
            WHEN state = 'running' THEN 'running'
            WHEN lane_role = 'blocking' THEN CASE state WHEN 'waiting' THEN 'unknown' ELSE 'error' END
            WHEN paused OR $is_paused OR type = ANY ($paused_types) THEN 'paused'
            ELSE 'waiting'
        END AS status
        FROM (
            SELECT * FROM in_lanes WHERE of_tenant = l.tenant AND of_key = l.key AND {where} ORDER BY lane_position LIMIT 1
        ) job
    ) first
    WHERE $status::text IS NULL OR first.status = $status
    LIMIT $most
), empty AS (
    SELECT tenant, key, NULL::bigint, 'empty' FROM jobyard.lanes l
    WHERE app = $app AND queue = $queue AND rate_limit IS NOT NULL AND $sees_empty AND coalesce($status, 'empty') = 'empty'
        AND (tenant = ANY ($tenants)) IS NOT false AND (tenant, key) >= ($from_tenant, $from_key) AND key = coalesce($only, key)
        AND NOT EXISTS (SELECT FROM in_lanes WHERE of_tenant = l.tenant AND of_key = l.key)
    ORDER BY tenant, key LIMIT $most
)
SELECT page.*,
    (SELECT count(*) FROM in_lanes WHERE of_tenant = page.tenant AND of_key = page.key AND {where}) AS length,
    (SELECT rate_limit FROM jobyard.lanes WHERE app = $app AND queue = $queue AND tenant = page.tenant AND key = page.key)
FROM (
    SELECT tenant COLLATE "C", key COLLATE "C", first_job, status FROM held UNION ALL SELECT * FROM empty
    ORDER BY tenant, key LIMIT $most
) page

-- name: blocked
SELECT app, queue, count(*) FROM jobyard.jobs WHERE lane_role = 'blocking' AND {where} GROUP BY app, queue

-- name: lane_jobs
SELECT id, lane_position FROM jobyard.jobs
WHERE app = $app AND queue = $queue AND coalesce(lane_tenant, '') = $tenant AND coalesce(key, '') = $key
    AND lane_role IS NOT NULL AND lane_position > $after AND {where}
ORDER BY lane_position LIMIT $most
