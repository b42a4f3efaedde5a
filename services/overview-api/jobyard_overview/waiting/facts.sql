-- name: by_ids
SELECT j.* FROM unnest($ids::bigint[]) WITH ORDINALITY wanted (id, number),
LATERAL (
    SELECT {job}, waits_for, debounce, NOT EXISTS (SELECT FROM jobyard.jobs WHERE id = wanted.id) AS in_inbox
    FROM jobyard.all_jobs WHERE id = wanted.id LIMIT 1
) j
ORDER BY wanted.number

-- name: lane_rates
SELECT queue, tenant, key, rate_limit FROM jobyard.lanes JOIN ITEMS(queue text, tenant text, key text) l USING (queue, tenant, key)
WHERE app = $app AND rate_limit IS NOT NULL

-- name: followers
SELECT j.* FROM ITEMS(lane_position bigint, queue text, lane_tenant text, key text) first, LATERAL (
    SELECT {job}, unmet FROM jobyard.jobs
    WHERE app = $app AND queue = first.queue AND coalesce(lane_tenant, '') = first.lane_tenant AND coalesce(key, '') = first.key
        AND lane_role IS NOT NULL AND lane_position > first.lane_position
    ORDER BY lane_position LIMIT $most
) j

-- name: dependents
WITH RECURSIVE reached (id) AS (
    SELECT unnest($ids::bigint[])
    UNION
    SELECT job_id FROM reached, LATERAL (
        SELECT job_id FROM jobyard.dependencies WHERE parent_id = reached.id AND standing = 'open' ORDER BY job_id LIMIT $most
    ) dependents
)
SELECT id FROM reached WHERE id <> ALL ($ids) LIMIT $most

-- name: in_inbox
SELECT id FROM jobyard.inbox WHERE app = ANY ($apps) AND existing_id IS NULL LIMIT $most

-- name: entries
SELECT {job} FROM jobyard.all_jobs WHERE id = ANY ($ids::bigint[])
