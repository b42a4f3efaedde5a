-- name: read
SELECT t.*, CASE WHEN t.unique_key IS NOT NULL THEN (
    SELECT f.id FROM jobyard.finished_jobs f
    WHERE f.app = t.app AND f.type = t.type AND coalesce(f.tenant, '') = coalesce(t.options ->> 'tenant', '')
        AND f.unique_key = t.unique_key AND f.finished_at > t.created_at AND f.state = 'completed'
    LIMIT 1
) END AS completed_duplicate
FROM (
    SELECT *, sum(
        -- Dependencies count too, so that a turn takes some 50,000 at most.
        octet_length(args::text) + 160 * CASE jsonb_typeof(options -> 'depends_on')
            WHEN 'array' THEN jsonb_array_length(options -> 'depends_on') ELSE 0 END
    ) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) AS bytes
    FROM jobyard.inbox
    WHERE id BETWEEN $lowest AND $highest AND app || '' = $app
        -- What has committed since the turn opened waits for the next, since part of it may lie below $lowest.
        AND transaction <> ALL ($unseen::xid8[])
        -- The upper bound lets in rows restored from a server whose transaction ids were higher.
        AND NOT (transaction >= $unseen_from::xid8 AND transaction < pg_snapshot_xmax(pg_current_snapshot()))
    ORDER BY id LIMIT $most
) t
WHERE bytes <= $most_bytes::bigint
ORDER BY t.id

-- name: delete
DELETE FROM jobyard.inbox WHERE id = ANY ($ids::bigint[])
