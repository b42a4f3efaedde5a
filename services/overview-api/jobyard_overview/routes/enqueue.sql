-- name: stored
SELECT jobyard.job_with_key(app, type, tenant, $caller, key) AS id
FROM unnest($apps::text[], $types::text[], $tenants::text[], $keys::text[])
    WITH ORDINALITY sent (app, type, tenant, key, number)
ORDER BY number
