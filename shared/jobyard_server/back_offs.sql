-- name: read
SELECT app, owner, name, tenant, key, next_at, spaced, ends_at FROM jobyard.back_offs
WHERE app = ANY ($apps::text[]) AND ends_at > clock_timestamp()

-- name: write
INSERT INTO jobyard.back_offs (app, owner, name, tenant, key, next_at, spaced, ends_at)
SELECT $app, * FROM ITEMS(
    owner text, name text, tenant text, key text, next_at timestamptz, spaced integer, ends_at timestamptz
) given
ON CONFLICT (app, owner, name, (coalesce('=' || tenant, '')), (coalesce('=' || key, '')))
DO UPDATE SET next_at = excluded.next_at, spaced = excluded.spaced, ends_at = excluded.ends_at
