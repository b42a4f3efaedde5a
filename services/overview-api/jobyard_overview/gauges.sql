-- name: blocked_lanes
SELECT app, queue, count(*) FROM jobyard.jobs WHERE lane_role = 'blocking' GROUP BY 1, 2

-- name: servers
-- One that is lost or has crashed keeps its row for ten minutes, even when another has taken its name.
SELECT app, state, count(*) AS servers, sum(slots) AS slots FROM jobyard.servers WHERE state <> 'stopped' GROUP BY 1, 2

-- name: outbox
SELECT app, count(*) AS batches, min(at) AS oldest FROM (
    SELECT app, at FROM jobyard.outbox
    UNION ALL
    SELECT app, logged_at FROM jobyard.event_log
    WHERE first_position > (SELECT published - 1000 FROM jobyard.event_log_state)
        AND last_position > (SELECT published FROM jobyard.event_log_state)
) unpublished GROUP BY 1
