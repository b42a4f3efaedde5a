-- name: ahead_in_lane
SELECT type, min(id) FILTER (WHERE rank = 1) AS first_id, count(*) AS jobs, count(*) FILTER (WHERE lane_role = 'behind') AS behind,
    count(*) FILTER (WHERE is_visible) AS visible, min(id) FILTER (WHERE paused OR state = 'skipped') AS stopper,
    max(run_at) AS run_at, max(lane_position) AS last_position
FROM (
    SELECT id, type, state, paused, run_at, lane_role, lane_position, {visible} AS is_visible,
        row_number() OVER (ORDER BY lane_position) AS rank
    FROM jobyard.jobs
    WHERE app = $app AND queue = $queue AND coalesce(lane_tenant, '') = $tenant AND coalesce(key, '') = $key
        AND lane_role IS NOT NULL AND lane_position < $lane_position
    ORDER BY lane_position LIMIT $most
) first GROUP BY type

-- name: parents
-- The one that is likely to end last comes first.
SELECT id, state, tenant, started_by, system FROM jobyard.live_jobs WHERE id = ANY ($ids::bigint[])
ORDER BY state = 'running', (paused OR reason = 'unknown') IS NOT true, due_at IS NOT NULL,
    greatest(due_at, now()) DESC, priority DESC, id DESC
