-- name: counts
SELECT tenant, jobs FROM jobyard.waiting_counts WHERE app = $app

-- name: count
-- Other apps' jobs are read too, so that it stops after so many rows whatever they are.
SELECT CASE WHEN app = $app AND state = 'waiting' THEN tenant END AS tenant, count(*) AS jobs, max(id) AS last_id
FROM (SELECT id, app, state, tenant FROM jobyard.live_jobs WHERE id > $after ORDER BY id LIMIT $most) batch
GROUP BY 1

-- name: write
INSERT INTO jobyard.waiting_counts (app, tenant, jobs) SELECT $app, * FROM ITEMS(tenant text, jobs bigint) given WHERE jobs > 0
ON CONFLICT (app, tenant) DO UPDATE SET jobs = excluded.jobs

-- name: delete
DELETE FROM jobyard.waiting_counts
WHERE app = $app AND tenant = ANY (ARRAY(SELECT tenant FROM ITEMS(tenant text, jobs bigint) given WHERE jobs = 0))
