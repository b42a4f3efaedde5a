-- name: groups
SELECT id, app, type, system, exception, place, first_at, last_at, last_job_id, last_sequence,
    (SELECT coalesce(version, release) FROM jobyard.releases WHERE app = g.app AND release = g.first_release) AS first_release,
    (SELECT coalesce(version, release) FROM jobyard.releases WHERE app = g.app AND release = g.last_release) AS last_release
FROM (
    SELECT DISTINCT ON (id) id, app, type, system, exception, place, last_at, last_release, last_job_id, last_sequence,
        first_value(first_at) OVER by_age AS first_at, first_value(first_release) OVER by_age AS first_release
    FROM jobyard.error_groups WHERE {where}
    WINDOW by_age AS (PARTITION BY id ORDER BY first_at)
    ORDER BY id, last_at DESC
) g
WHERE (last_at < $since) IS NOT true

-- name: jobs
SELECT group_id, count(*) FILTER (WHERE state <> 'waiting') AS failed_jobs, count(*) FILTER (WHERE state = 'waiting') AS waiting_jobs
FROM jobyard.jobs JOIN jobyard.job_errors ON job_id = id AND {still_of_its_group}
WHERE state IN ('failed', 'timed_out', 'waiting') AND group_id = ANY ($ids) AND {where} GROUP BY 1

-- name: tenants
WITH affected AS NOT MATERIALIZED (
    SELECT id, tenant, failures FROM jobyard.error_groups
    WHERE tenant <> '' AND ($tenants::text[] IS NULL OR tenant = ANY ($tenants)) AND last_at >= $since
)
SELECT (SELECT count(*) FROM affected WHERE id = wanted.id) AS tenant_count,
    ARRAY(SELECT (tenant, failures) FROM affected WHERE id = wanted.id ORDER BY failures DESC, tenant LIMIT $most) AS tenants
FROM unnest($ids::text[]) WITH ORDINALITY wanted (id, number) ORDER BY number

-- name: latest
SELECT (SELECT id FROM jobyard.jobs WHERE id = wanted.job_id LIMIT 1) AS last_job, a.error AS message, a.traceback
FROM unnest($job_ids::bigint[], $sequences::integer[], $times::timestamptz[]) WITH ORDINALITY wanted (job_id, sequence, at, number)
LEFT JOIN LATERAL (
    SELECT * FROM jobyard.attempts WHERE job_id = wanted.job_id AND sequence <= wanted.sequence ORDER BY sequence DESC LIMIT 1
) a ON a.finished_at = wanted.at
ORDER BY number

-- name: of_job
SELECT group_id FROM jobyard.jobs JOIN jobyard.job_errors ON job_id = id AND {still_of_its_group} WHERE id = $id
