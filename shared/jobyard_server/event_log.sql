-- name: end
SELECT published, expired, old_stream_end, old_stream_copied, last_position, now FROM jobyard.event_log_end
WHERE old_stream_end IS NOT NULL

-- name: between
SELECT first_position, last_position, app, events FROM jobyard.event_log
WHERE first_position BETWEEN (
        SELECT coalesce(max(first_position), 0) FROM jobyard.event_log WHERE first_position <= $after::bigint + 1
    ) AND $through
    AND last_position > $after AND app = coalesce($app, app)
ORDER BY first_position

-- name: add
INSERT INTO jobyard.event_log (logged_at, first_position, last_position, app, events)
SELECT $logged_at::timestamptz, * FROM ITEMS(first_position bigint, last_position bigint, app text, events bytea) given
