-- name: flows
-- Every circle has a flow that holds a lane, is depended on or is a child. One that has ended can still hold its lane.
SELECT ARRAY(
    (SELECT id FROM jobyard.live_jobs
     WHERE reason = 'children' AND (lane_role IS NOT NULL OR awaited OR is_child) AND id > $after AND app || '' = ANY ($apps)
     ORDER BY id LIMIT $most)
    UNION ALL
    (SELECT id FROM jobyard.finished_jobs WHERE lane_role = 'first' AND id > $after AND app || '' = ANY ($apps)
     ORDER BY id LIMIT $most)
    ORDER BY 1 LIMIT $most
)

-- name: jobs
-- These jobs, and all that they wait for. The first hundred open dependencies or children of each and the first job of
-- its lane are enough, since the others take their turn as those end. A flow that has ended is waited for only by
-- its lane and by the flow that made it.
WITH RECURSIVE waiting AS NOT MATERIALIZED (
    SELECT id, app, state, reason, first_in_lane, children,
        array_remove(children || dependencies || first_in_lane, NULL) AS waits_for
    FROM jobyard.jobs j, LATERAL (
        SELECT ARRAY(
            SELECT job_id FROM jobyard.children c
            WHERE flow_id = j.id AND position = (j.flow #> '{children, position}')::integer AND c.state || '' = 'open'
                AND number < (j.flow #> '{children, total}')::integer
                -- A flow that has ended is about to cancel its unfinished children.
                AND CASE WHEN (SELECT true FROM jobyard.live_jobs WHERE id = c.job_id LIMIT 1)
                    THEN NOT j.flow -> 'children' ? 'is_stopping' ELSE is_own END
            ORDER BY number LIMIT 100
        ), ARRAY(
            SELECT parent_id FROM jobyard.dependencies d
            WHERE j.state = 'waiting' AND job_id = j.id AND standing || '' = 'open'
                AND (SELECT true FROM jobyard.live_jobs WHERE id = d.parent_id LIMIT 1)
            LIMIT 100
        ), (
            SELECT id FROM jobyard.jobs
            WHERE j.state = 'waiting' AND j.lane_role = 'behind' AND app = j.app AND queue = j.queue
                AND coalesce(lane_tenant, '') = coalesce(j.lane_tenant, '') AND coalesce(key, '') = coalesce(j.key, '')
                AND lane_role IS NOT NULL
            ORDER BY lane_position LIMIT 1
        )
        OFFSET 0
    ) blockers (children, dependencies, first_in_lane)
    WHERE (state = 'waiting' AND due_at IS NULL) OR flow ? 'winds_down'
), reached AS (
    SELECT job.* FROM unnest($ids::bigint[]) wanted (id), LATERAL (SELECT * FROM waiting WHERE id = wanted.id LIMIT 1) job
    UNION
    SELECT job.* FROM reached, unnest(reached.waits_for) wanted (id),
    LATERAL (SELECT * FROM waiting WHERE id = wanted.id LIMIT 1) job
)
SELECT * FROM reached LIMIT $most
