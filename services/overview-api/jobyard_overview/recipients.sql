-- name: addresses
-- Mail tells of a job only to tokens whose apps and tenants include it.
WITH reached AS (
    SELECT name, role, email FROM jobyard.tokens
    WHERE email IS NOT NULL AND (expires_at IS NULL OR expires_at > now())
        AND (apps IS NULL OR $app = ANY (apps)) AND (tenants IS NULL OR $tenant = ANY (tenants))
)
SELECT ARRAY(SELECT email FROM reached WHERE role = 'admin' ORDER BY name) AS admins,
    -- By the whole identity, so that an app or a database role is not taken for a token of the same name.
    ARRAY(SELECT email FROM reached WHERE 'http:' || name IN (SELECT started_by FROM jobyard.all_jobs WHERE id = $id)) AS starter,
    ARRAY(SELECT email FROM reached WHERE name = $owner OR lower(email) = lower($owner)) AS content_owner,
    (SELECT substr(started_by, length($people) + 1) FROM jobyard.all_jobs WHERE id = $id AND starts_with(started_by, $people)) AS person
