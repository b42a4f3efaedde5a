-- name: begin_epoch
UPDATE jobyard.owners SET epoch = epoch + 1 WHERE app = $app AND scheduler = $scheduler_id RETURNING epoch

-- name: stamp
SELECT clock_timestamp(), {epoch}, version FROM jobyard.apps WHERE name = $app

-- name: starts
SELECT limit_name, tenant, key, at, sum(jobs) FROM jobyard.starts WHERE app = $app
GROUP BY 1, 2, 3, 4 HAVING sum(jobs) > 0 ORDER BY at

-- name: open
SELECT clock_timestamp() AS now, {epoch} AS server_epoch,
    (SELECT version FROM jobyard.apps WHERE name = $app), (SELECT epoch FROM jobyard.owners WHERE app = $app),
    min(id) AS lowest_id, max(id) AS highest_id, pg_snapshot_xmax(pg_current_snapshot()) AS unseen_from,
    ARRAY(SELECT pg_snapshot_xip(pg_current_snapshot())) AS unseen,
    ARRAY(SELECT nextval('jobyard.job_ids') FROM generate_series(1, $new_jobs::integer)) AS new_ids,
    CASE WHEN $needs_lane_positions THEN nextval('jobyard.lane_blocks') END AS lane_block,
    EXISTS (
        SELECT FROM unnest($callers::text[], $keys::text[]) k (caller, key),
        LATERAL (SELECT FROM jobyard.receipts WHERE app = $app AND caller = k.caller AND key = k.key LIMIT 1) r
    ) AS has_repeats
FROM (
    SELECT id FROM jobyard.inbox WHERE app = $app AND transaction >= $unseen_from::xid8
    UNION ALL
    SELECT id FROM unnest($unseen::xid8[]) unseen,
    LATERAL (SELECT id FROM jobyard.inbox WHERE app = $app AND transaction = unseen OFFSET 0) entries
    -- Without this, min and max may walk the whole primary key.
    OFFSET 0
) arrived
