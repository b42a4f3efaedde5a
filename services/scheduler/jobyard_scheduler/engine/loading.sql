-- name: begin_epoch
UPDATE jobyard.owners SET epoch = epoch + 1 WHERE app = $app AND scheduler = $scheduler_id RETURNING epoch

-- name: stamp
SELECT clock_timestamp(), {epoch}, version FROM jobyard.apps WHERE name = $app

-- name: starts
-- Under a period of minutes or more, the starts within a hundredth of it count from the latest of them. So a key has
-- about a hundred rows here however many jobs have started, and never gets room too early.
SELECT limit_name, tenant, key, max(at), sum(jobs)
FROM jobyard.starts, LATERAL (SELECT date_trunc('second', (needed_until - at) / 100)) slice (length)
WHERE app = $app
GROUP BY 1, 2, 3, CASE WHEN length > '0' THEN date_bin(length, at, 'epoch') ELSE at END
HAVING sum(jobs) > 0 ORDER BY 4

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
