-- name: progress
SELECT progress FROM jobyard.subscribers WHERE name = $name

-- name: store
INSERT INTO jobyard.subscribers (name, progress) VALUES ($name, $progress)
ON CONFLICT (name) DO UPDATE SET progress = excluded.progress
