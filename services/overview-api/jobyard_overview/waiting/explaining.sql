-- name: first_in_lane
SELECT id FROM jobyard.jobs
WHERE app = $app AND queue = $queue AND coalesce(lane_tenant, '') = $tenant AND coalesce(key, '') = $key
    AND lane_role IS NOT NULL AND lane_position < $lane_position
ORDER BY lane_position LIMIT 1

-- name: ahead_in_lane
SELECT type, count(*) FILTER (WHERE lane_role = 'behind') AS behind, count(*) FILTER (WHERE {visible}) AS visible,
    min(id) FILTER (WHERE paused OR state = 'skipped') AS stopper, max(run_at) AS run_at
FROM jobyard.jobs
WHERE app = $app AND queue = $queue AND coalesce(lane_tenant, '') = $tenant AND coalesce(key, '') = $key
    AND lane_role IS NOT NULL AND lane_position < $lane_position
GROUP BY type

-- name: parents
-- The one that is likely to end last comes first.
SELECT id, state, tenant, started_by, system FROM jobyard.live_jobs WHERE id = ANY ($ids::bigint[])
ORDER BY state = 'running', (paused OR reason = 'unknown') IS NOT true, due_at IS NOT NULL,
    greatest(due_at, now()) DESC, priority DESC, id DESC
