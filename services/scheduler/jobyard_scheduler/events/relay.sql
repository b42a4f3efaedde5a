-- name: note_published
UPDATE jobyard.event_log_state SET published = $published
