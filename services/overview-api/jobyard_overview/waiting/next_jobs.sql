-- name: held
SELECT id FROM jobyard.live_jobs
WHERE app = $app AND state = 'waiting' AND reason IS NOT NULL AND due_at IS NULL AND {of_tenant}
ORDER BY due_at, coalesce(tenant, ''), id LIMIT $most

-- name: count_held
SELECT count(*) AS read, count(*) FILTER (WHERE $with_system OR NOT system) AS jobs FROM (
    SELECT system FROM unnest($tenants::text[]) wanted (name), LATERAL (
        SELECT system FROM jobyard.live_jobs
        WHERE app = $app AND state = 'waiting' AND reason IS NOT NULL AND due_at IS NULL AND coalesce(tenant, '') = wanted.name
        ORDER BY due_at, coalesce(tenant, ''), id LIMIT $most
    ) j LIMIT $most
) jobs

-- name: count_inbox
WITH entries AS (SELECT id FROM jobyard.inbox WHERE app = ANY ($apps) AND existing_id IS NULL LIMIT $most)
SELECT (SELECT count(*) FROM entries) AS read, count(*) AS jobs
FROM jobyard.all_jobs WHERE id = ANY (ARRAY(TABLE entries)) AND {where}
