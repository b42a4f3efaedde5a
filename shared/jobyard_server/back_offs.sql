-- name: read
SELECT app, owner, name, tenant, key, next_at, spaced, ends_at FROM jobyard.back_offs
WHERE app = ANY ($apps::text[]) AND ends_at > clock_timestamp()

-- name: write
INSERT INTO jobyard.back_offs (app, owner, name, tenant, key, next_at, spaced, ends_at)
SELECT $app, b ->> 0, b ->> 1, b ->> 2, b ->> 3, (b ->> 4)::timestamptz, (b -> 5)::integer, (b ->> 6)::timestamptz
FROM jsonb_array_elements($rows) b
ON CONFLICT (app, owner, name, (coalesce('=' || tenant, '')), (coalesce('=' || key, '')))
DO UPDATE SET next_at = excluded.next_at, spaced = excluded.spaced, ends_at = excluded.ends_at
