-- name: counted_until
SELECT name, coalesce(c.at, past.until) FROM jobyard.apps LEFT JOIN jobyard.counted_until c ON c.app = name, jobyard.uncounted_past past
