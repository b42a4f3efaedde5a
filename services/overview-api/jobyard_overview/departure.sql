-- name: apps
SELECT app FROM jobyard.all_jobs WHERE tenant = $tenant AND state IN ('waiting', 'running') AND app = ANY ($apps)
UNION
SELECT app FROM unnest($apps::text[]) wanted (app)
WHERE EXISTS (SELECT FROM jobyard.finished_jobs WHERE tenant = $tenant AND app || '' = wanted.app OFFSET 0)
UNION
SELECT app FROM jobyard.tenants_seen WHERE tenant = $tenant AND app = ANY ($apps)

-- name: count
SELECT count(*) FROM jobyard.all_jobs WHERE tenant = $tenant AND app || '' = ANY ($apps)

-- name: tokens
SELECT name, hash, apps, tenants, tenants <@ ARRAY[$tenant] AND ($apps::text[] IS NULL OR (apps <@ $apps) IS true) AS reaches_no_more
FROM jobyard.tokens WHERE $tenant = ANY (tenants) AND (apps && $apps) IS NOT false ORDER BY name

-- name: unfinished
SELECT ARRAY(
    SELECT id FROM jobyard.live_jobs WHERE id > $after AND tenant = $tenant AND app || '' = $app AND stop IS NULL
    ORDER BY id LIMIT $most
)

-- name: in_lanes
SELECT ARRAY(
    SELECT id FROM jobyard.finished_jobs WHERE app = $app AND lane_role IS NOT NULL AND tenant || '' = $tenant AND id > $after
    ORDER BY id + 0 LIMIT $most
)

-- name: left
SELECT id FROM jobyard.all_jobs WHERE tenant = $tenant AND app || '' = ANY ($apps) LIMIT $most

-- name: forget
WITH figures AS (
    DELETE FROM jobyard.figures
    WHERE shard = jobyard.shard_of($tenant, '', 'w') AND app = ANY ($apps) AND $tenant = ANY (tenants) RETURNING *
), figures_of_others AS (
    INSERT INTO jobyard.figures (start, merge_at, shard, system, app, tenants, names, measures, bins, counts)
    SELECT start, merge_at, shard, system, app,
        array_agg(tenant), array_agg(name), array_agg(measure), array_agg(bin), array_agg(count)
    FROM figures, unnest(tenants, names, measures, bins, counts) c (tenant, name, measure, bin, count)
    WHERE tenant <> $tenant GROUP BY 1, 2, 3, 4, 5
), tenants_seen AS (
    DELETE FROM jobyard.tenants_seen WHERE tenant = $tenant AND app = ANY ($apps)
), error_groups AS (
    DELETE FROM jobyard.error_groups WHERE tenant = $tenant AND app = ANY ($apps)
), totals AS (
    DELETE FROM jobyard.totals WHERE tenant = $tenant AND app = ANY ($apps)
), lanes AS (
    DELETE FROM jobyard.lanes WHERE tenant = $tenant AND app = ANY ($apps)
), back_offs AS (
    DELETE FROM jobyard.back_offs WHERE tenant = $tenant AND app = ANY ($apps)
), starts AS (
    -- They still count under the limits that all tenants share. Nobody else has the name that they get.
    UPDATE jobyard.starts SET tenant = (SELECT gen_random_uuid()::text) WHERE tenant = $tenant AND app = ANY ($apps)
)
DELETE FROM jobyard.audit
WHERE tenant = $tenant AND (app = ANY ($apps) OR $everywhere) AND action NOT IN ('delete_tenant', 'revoke_token')
