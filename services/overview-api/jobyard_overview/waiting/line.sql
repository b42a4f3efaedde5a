-- name: facts
SELECT j.* FROM unnest($ids::bigint[]) WITH ORDINALITY wanted (id, number),
LATERAL (
    SELECT id, app, type, queue, key, tenant, slots, priority, newest_only, state, reason, paused, created_at, run_at,
        due_at, lane_tenant, lane_role, lane_position, system, started_by, waits_for, gate_keys, debounce
    FROM jobyard.all_jobs WHERE id = wanted.id LIMIT 1
) j
ORDER BY wanted.number

-- name: lane_rates
SELECT queue, tenant, key, rate_limit FROM jobyard.lanes JOIN ITEMS(queue text, tenant text, key text) l USING (queue, tenant, key)
WHERE app = $app AND rate_limit IS NOT NULL

-- name: jobs_ahead
-- In the order of `due` in front.sql. Each other tenant gets a turn for each of the job's own tenant's that goes before it.
WITH buckets AS (
    SELECT type, queue, slots, newest_only, priority, tenant, due_at IS NULL AS in_lane, ({visible}) IS true AS visible,
        string_to_array(coalesce(gate_keys, '-'), ' ') && string_to_array(coalesce($gate_keys, '-'), ' ') AS own_key,
        count(*) AS jobs, count(*) FILTER (WHERE (coalesce(due_at, created_at), id) < ($due_at, $id)) AS earlier,
        min(coalesce(due_at, created_at)) AS due_at, min(id) AS id
    FROM jobyard.live_jobs
    WHERE app = $app AND state = 'waiting' AND priority <= $priority AND (slots <> 0 OR type = $type) AND id <> $id
        AND (due_at <= now() OR reason = 'queue') AND (tenant IS NULL OR tenant = $tenant OR $app || '...' || tenant <> ALL ($closed))
    GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, gate_keys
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
SELECT type, queue, slots, newest_only, in_lane, own, own_key, visible, sum(CASE
    WHEN priority < $priority THEN jobs
    WHEN own OR $app <> ALL ($fair) THEN earlier
    ELSE jobs * least(1, (mine.round + (
        (coalesce(p.served_at, '-infinity'), party_due_at, party_id) < (mine.served_at, mine.due_at, mine.id)
    )::integer)::float8 / party_jobs)
END)::float8, count(*)
FROM parties p, mine GROUP BY 1, 2, 3, 4, 5, 6, 7, 8
