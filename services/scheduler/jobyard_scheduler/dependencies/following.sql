-- name: outdated
SELECT d.* FROM unnest($parent_ids::bigint[], $statuses::text[]) p (id, status),
LATERAL (
    -- Written so that only the primary key gives this order.
    SELECT job_id, parent_id, standing, always, standing AS stored FROM jobyard.dependencies
    WHERE parent_id = ANY (ARRAY[p.id]) AND standing = p.status ORDER BY parent_id, job_id LIMIT $most
) d
LIMIT $most

-- name: of_jobs
SELECT d.* FROM unnest($ids::bigint[]) job (id),
LATERAL (SELECT job_id, parent_id, standing FROM jobyard.dependencies WHERE job_id = job.id OFFSET 0) d

-- name: add
INSERT INTO jobyard.dependencies (job_id, parent_id, standing, always)
SELECT * FROM ITEMS(job_id bigint, parent_id bigint, status text, always boolean) d

-- name: shift
UPDATE jobyard.dependencies d SET standing = u.status
FROM ITEMS(job_id bigint, parent_id bigint, status text, stored text) u
WHERE d.ctid = (
    SELECT ctid FROM jobyard.dependencies
    WHERE parent_id = ANY (ARRAY[u.parent_id]) AND standing = u.stored AND job_id = u.job_id ORDER BY parent_id LIMIT 1
)
