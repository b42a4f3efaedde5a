-- name: page
SELECT name, progress, last_position, (
    SELECT logged_at FROM jobyard.event_log
    WHERE first_position > (progress -> 'position')::bigint - 1000 AND last_position > (progress -> 'position')::bigint
    ORDER BY first_position LIMIT 1
)
FROM jobyard.subscribers, (SELECT last_position FROM jobyard.event_log_end) log
WHERE name > $after AND progress IS NOT NULL ORDER BY name LIMIT $most

-- name: forget
UPDATE jobyard.subscribers SET progress = NULL WHERE name = $name AND progress IS NOT NULL RETURNING true
