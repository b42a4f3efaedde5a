-- name: types
SELECT app, type, {unfinished} FROM jobyard.all_jobs WHERE state IN ('waiting', 'running') AND {where} GROUP BY 1, 2

-- name: tenants
WITH busy (tenant, waiting, running, slots) AS MATERIALIZED (
    SELECT tenant, {unfinished} FROM jobyard.all_jobs
    WHERE state IN ('waiting', 'running') AND tenant IS NOT NULL AND {where} GROUP BY 1
)
(
    SELECT * FROM busy WHERE (-waiting - running, tenant) > (-$jobs::bigint, $name::text)
    ORDER BY waiting + running DESC, tenant LIMIT $most
)
UNION ALL
(
    SELECT tenant, 0, 0, 0 FROM jobyard.tenants_seen
    WHERE {where} AND tenant > CASE WHEN $jobs = 0 THEN $name ELSE '' END AND tenant NOT IN (SELECT tenant FROM busy)
    GROUP BY tenant ORDER BY tenant LIMIT $most
)
LIMIT $most

-- name: slots
SELECT app, sum(slots) FROM jobyard.servers
WHERE app = ANY ($apps) AND app <> 'system' AND state IN ('active', 'draining') GROUP BY app
