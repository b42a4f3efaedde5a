-- name: facts
SELECT j.* FROM unnest($ids::bigint[]) WITH ORDINALITY wanted (id, number),
LATERAL (
    SELECT id, app, type, queue, key, tenant, slots, priority, newest_only, state, reason, paused, created_at, run_at,
        due_at, lane_role, lane_position, system, started_by, waits_for
    FROM jobyard.all_jobs WHERE id = wanted.id LIMIT 1
) j
ORDER BY wanted.number

-- name: lane_rates
SELECT queue, key, rate_limit FROM jobyard.lanes WHERE app = $app AND key = ANY ($keys) AND rate_limit IS NOT NULL

-- name: front
-- Due jobs come first, with those behind a shut gate last. A party is the buckets that take their turn as one. It goes
-- round by round, and a tenant that has lately started a job is served after one that has not. Only the buckets that
-- can reach the front are read. Then come jobs in the inbox, later jobs, and held ones.
WITH buckets AS (
    SELECT app, type, queue, slots, priority, newest_only, tenant, min(due_at) AS due_at, min(id) AS id
    FROM jobyard.live_jobs WHERE state = 'waiting' AND due_at <= now() AND {where} GROUP BY 1, 2, 3, 4, 5, 6, 7
), served AS (
    SELECT app, coalesce(tenant, '') AS party, max(started_at) AS served_at FROM jobyard.live_jobs
    WHERE token IS NOT NULL AND app = ANY ($fair) GROUP BY 1, 2
), best AS (
    SELECT *, first_value(due_at) OVER party AS party_due_at, first_value(id) OVER party AS party_id FROM (
        SELECT *, CASE WHEN app = ANY ($fair) THEN coalesce(tenant, '') ELSE '' END AS party, slots <> 0 AS takes_slots,
            app || '.' || type = ANY ($closed) OR app || '..' || coalesce(queue, '') = ANY ($closed) AS is_shut
        FROM buckets
    ) b LEFT JOIN served USING (app, party)
    WINDOW party AS (PARTITION BY party, app, is_shut, takes_slots, priority ORDER BY due_at, id)
    ORDER BY is_shut, takes_slots, priority, row_number() OVER party, served_at NULLS FIRST, party_due_at, party_id
    LIMIT $most
)
(
    SELECT j.id FROM best b, LATERAL (
        SELECT id, due_at FROM jobyard.live_jobs
        WHERE state = 'waiting' AND due_at BETWEEN b.due_at AND now() AND {where}
            AND (app, type, coalesce(queue, ''), slots, priority, newest_only, coalesce(tenant, ''))
                = (b.app, b.type, coalesce(b.queue, ''), b.slots, b.priority, b.newest_only, coalesce(b.tenant, ''))
        ORDER BY due_at, id LIMIT $most
    ) j
    ORDER BY is_shut, takes_slots, priority,
        row_number() OVER (PARTITION BY party, app, is_shut, takes_slots, priority ORDER BY j.due_at, j.id),
        served_at NULLS FIRST, party_due_at, party_id
    LIMIT $most
) UNION ALL (
    SELECT id FROM jobyard.all_jobs
    WHERE id = ANY (ARRAY(SELECT id FROM jobyard.inbox ORDER BY id LIMIT 10 * $most)) AND {where} ORDER BY due_at, id
) UNION ALL (
    SELECT id FROM jobyard.live_jobs WHERE state = 'waiting' AND (due_at IS NULL OR due_at > now()) AND {where}
    ORDER BY due_at, id LIMIT $most
) LIMIT $most

-- name: crowds
-- In the order of `front`. Each other tenant gets a turn for each of the job's own tenant's that goes before it.
WITH buckets AS (
    SELECT type, queue, slots, newest_only, priority, tenant, due_at IS NULL AS in_lane, ({visible}) IS true AS visible,
        count(*) AS jobs, count(*) FILTER (WHERE (coalesce(due_at, created_at), id) < ($due_at, $id)) AS earlier,
        min(coalesce(due_at, created_at)) AS due_at, min(id) AS id
    FROM jobyard.live_jobs
    WHERE app = $app AND state = 'waiting' AND priority <= $priority AND (slots <> 0 OR type = $type) AND id <> $id
        AND (due_at <= now() OR reason = 'queue')
    GROUP BY 1, 2, 3, 4, 5, 6, 7, 8
), served AS (
    SELECT coalesce(tenant, '') AS party, max(started_at) AS served_at FROM jobyard.live_jobs
    WHERE app = $app AND token IS NOT NULL GROUP BY 1
), parties AS (
    SELECT *, sum(jobs) OVER party AS party_jobs, min(due_at) OVER party AS party_due_at, min(id) OVER party AS party_id
    FROM (
        SELECT *, coalesce(tenant, '') AS party, tenant IS NOT DISTINCT FROM $tenant AS own, in_lane
            OR type <> $type AND ($app || '.' || type = ANY ($closed) OR $app || '..' || coalesce(queue, '') = ANY ($closed))
            AS is_held
        FROM buckets
    ) b LEFT JOIN served USING (party)
    WINDOW party AS (PARTITION BY party, priority, is_held)
), mine AS (
    SELECT coalesce(sum(earlier), 0) AS round, least(min(due_at), $due_at) AS due_at, least(min(id), $id) AS id,
        coalesce((SELECT served_at FROM served WHERE party = coalesce($tenant, '')), '-infinity') AS served_at
    FROM parties WHERE own AND priority = $priority AND NOT is_held
)
SELECT type, queue, slots, newest_only, in_lane, own, visible, sum(CASE
    WHEN priority < $priority THEN jobs
    WHEN own OR $app <> ALL ($fair) THEN earlier
    ELSE jobs * least(1, (mine.round + (
        (coalesce(p.served_at, '-infinity'), party_due_at, party_id) < (mine.served_at, mine.due_at, mine.id)
    )::integer)::float8 / party_jobs)
END)::float8, count(*)
FROM parties p, mine GROUP BY 1, 2, 3, 4, 5, 6, 7
