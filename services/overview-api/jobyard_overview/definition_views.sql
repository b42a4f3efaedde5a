-- name: task_states
SELECT wanted.id, s.*, a.queue_seconds AS average_queue_seconds, a.run_seconds AS average_run_seconds
FROM unnest($ids::bigint[]) wanted (id)
LEFT JOIN jobyard.task_states s ON s.task_id = wanted.id
LEFT JOIN LATERAL (
    SELECT * FROM jobyard.averages WHERE app = $app AND name = '#' || wanted.id ORDER BY as_of DESC LIMIT 1
) a ON true

-- name: halted_tasks
SELECT task_id, suspended, paused_at FROM jobyard.task_states WHERE suspended OR paused_at IS NOT NULL
