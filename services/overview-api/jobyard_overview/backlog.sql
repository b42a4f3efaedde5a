-- name: running
SELECT app, type, count(*), sum(coalesce(slots_taken, slots)) FROM jobyard.live_jobs
WHERE state = 'running' AND token IS NOT NULL AND {where} GROUP BY 1, 2
