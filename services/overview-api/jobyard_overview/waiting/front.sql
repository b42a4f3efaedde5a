-- name: due
-- The first due jobs at each gate, in the order of the line. Jobs at one gate wait for the same thing: a pool of servers,
-- a type's limits, a pause, or a server that is missing. So many jobs at one gate hide nobody at another.
-- A party is the buckets that take their turn as one. It goes round by round, and a tenant that has lately started a job
-- is served after one that has not.
WITH buckets AS (
    SELECT app, type, queue, slots, priority, newest_only, tenant, gate_keys, min(due_at) AS due_at, min(id) AS id, count(*) AS jobs
    FROM jobyard.live_jobs WHERE state = 'waiting' AND due_at <= now() AND {where} GROUP BY 1, 2, 3, 4, 5, 6, 7, 8
), served AS (
    SELECT app, coalesce(tenant, '') AS party, max(started_at) AS served_at FROM jobyard.live_jobs
    WHERE token IS NOT NULL AND app = ANY ($fair) GROUP BY 1, 2
), at_gates AS (
    SELECT b.*, is_apart, CASE WHEN app = ANY ($fair) THEN coalesce(tenant, '') ELSE '' END AS party, slots <> 0 AS takes_slots,
        -- What a gate has shut comes last: a server may well come before the gate opens.
        CASE WHEN type_is_shut OR queue_is_shut OR tenant_is_shut THEN 2 WHEN unserved THEN 1 ELSE 0 END AS hindrance,
        NOT (unserved OR type_is_shut OR queue_is_shut OR limited OR is_apart) AS is_free,
        app || CASE
            WHEN unserved THEN ''
            WHEN queue_is_shut THEN ' queue ' || queue
            WHEN tenant_is_shut THEN ' paused tenants'
            WHEN type_is_shut OR limited AND NOT is_apart THEN ' type ' || type
            WHEN is_apart THEN ' type ' || type || ' ' || coalesce(gate_keys, '') || CASE WHEN of_tenant THEN ' ' || coalesce(tenant, '') ELSE '' END
            ELSE ' pool ' || pool
        END AS gate
    FROM buckets b
    LEFT JOIN jsonb_to_recordset($types) t (
        app text, type text, newest_only boolean, pool integer, most_slots integer,
        type_is_shut boolean, limited boolean, is_split boolean
    ) USING (app, type, newest_only),
    LATERAL (
        SELECT (slots <= most_slots) IS NOT true AS unserved,
            queue IS NOT NULL AND app || '..' || queue = ANY ($closed) AS queue_is_shut,
            tenant IS NOT NULL AND app || '...' || tenant = ANY ($closed) AS tenant_is_shut,
            is_split OR (tenant = ANY ($gated_tenants)) IS true AS of_tenant
    ) holds, LATERAL (SELECT of_tenant OR gate_keys IS NOT NULL AS is_apart) split
), gates AS (
    -- Any one pool may fill the list. The other gates can be countless, so those with many jobs share twice its length.
    SELECT gate, is_free, least(
        $most::integer, CASE WHEN has_many THEN ceil(2.0 * $most / count(*) OVER (PARTITION BY has_many)) END
    )::integer AS share
    FROM (
        SELECT gate, is_free, NOT is_free AND sum(jobs) * count(*) OVER (PARTITION BY is_free) > 2 * $most AS has_many
        FROM at_gates GROUP BY 1, 2
    ) found
), in_rounds AS (
    SELECT *, row_number() OVER party AS round,
        first_value(due_at) OVER party AS party_due_at, first_value(id) OVER party AS party_id
    FROM at_gates LEFT JOIN served USING (app, party)
    WINDOW party AS (PARTITION BY party, app, hindrance, takes_slots, priority ORDER BY due_at, id)
), best AS (
    -- Only the buckets that can reach the front are read. Pools are few and hold most buckets, so each picks its own
    -- without a full sort. Tenants' and keys' gates can be countless, so those are cut off first.
    SELECT b.*, 0 AS depth, share FROM gates g, LATERAL (
        SELECT * FROM in_rounds WHERE gate = g.gate ORDER BY {line_order} LIMIT share
    ) b WHERE g.is_free
    UNION ALL (
        SELECT b.*, share FROM (
            SELECT *, row_number() OVER (PARTITION BY gate ORDER BY {line_order}) AS depth FROM in_rounds WHERE NOT is_free
        ) b JOIN gates USING (gate)
        WHERE depth <= share ORDER BY is_apart AND hindrance = 0, {line_order} LIMIT 3 * $most
    )
), jobs AS (
    SELECT j.id, gate, share, is_free, hindrance, takes_slots, priority, served_at, party_due_at, party_id,
        row_number() OVER (PARTITION BY party, app, hindrance, takes_slots, priority ORDER BY j.due_at, j.id) AS round
    FROM best b, LATERAL (
        SELECT id, due_at FROM jobyard.live_jobs
        WHERE state = 'waiting' AND due_at BETWEEN b.due_at AND now() AND {where}
            AND (app, type, coalesce(queue, ''), slots, priority, newest_only, coalesce(tenant, ''), coalesce(gate_keys, ''))
                = (b.app, b.type, coalesce(b.queue, ''), b.slots, b.priority, b.newest_only, coalesce(b.tenant, ''), coalesce(b.gate_keys, ''))
        ORDER BY due_at, id LIMIT b.share
    ) j
)
SELECT id, is_free FROM (SELECT *, row_number() OVER (PARTITION BY gate ORDER BY {line_order}) AS depth FROM jobs) j
WHERE depth <= share ORDER BY {line_order}

-- name: in_inbox
SELECT id FROM jobyard.all_jobs
WHERE id = ANY (ARRAY(SELECT id FROM jobyard.inbox ORDER BY id LIMIT 10 * $most)) AND {where} ORDER BY due_at, id LIMIT $most

-- name: not_due
-- Jobs with a later start time, then the oldest that are held. Those may be stuck, so it adds the jobs that follow one
-- which is running or `$leading`: in its lane, or as its dependents.
WITH leaders AS (
    (
        SELECT id, app, queue, lane_tenant, key FROM jobyard.live_jobs
        WHERE state = 'running' AND token IS NOT NULL AND (lane_role IS NOT NULL OR awaited) AND {where}
        ORDER BY started_at LIMIT $most
    ) UNION ALL (
        SELECT id, app, queue, lane_tenant, key FROM jobyard.live_jobs
        WHERE id = ANY ($leading::bigint[]) AND (lane_role IS NOT NULL OR awaited)
        ORDER BY array_position($leading::bigint[], id) LIMIT $most
    )
), followers AS (
    SELECT follower.id FROM leaders l, LATERAL (
        (
            SELECT id, row_number() OVER (ORDER BY lane_position) AS depth FROM jobyard.live_jobs
            WHERE app = l.app AND queue = l.queue AND coalesce(lane_tenant, '') = coalesce(l.lane_tenant, '')
                AND coalesce(key, '') = coalesce(l.key, '') AND lane_role = 'behind'
            ORDER BY lane_position LIMIT $most
        ) UNION ALL (
            SELECT job_id, row_number() OVER (ORDER BY job_id) FROM jobyard.dependencies
            WHERE parent_id = l.id AND standing = 'open' ORDER BY job_id LIMIT $most
        )
    ) follower
    ORDER BY depth, follower.id LIMIT $most
)
(
    SELECT id, due_at FROM jobyard.live_jobs WHERE state = 'waiting' AND (due_at IS NULL OR due_at > now()) AND {where}
    ORDER BY due_at, id LIMIT $most
) UNION
SELECT id, due_at FROM jobyard.live_jobs
WHERE id = ANY (ARRAY(TABLE followers)) AND state = 'waiting' AND due_at IS NULL AND {where}
ORDER BY due_at, id
