-- name: add
WITH given (at, app, system, tenant, name, measure, bin, count) AS MATERIALIZED (
    {counts}
), tenants AS (
    INSERT INTO jobyard.tenants_seen AS old (tenant, app, system, seen_at)
    SELECT * FROM (SELECT tenant, app, system, max(at) AS at FROM given WHERE tenant IS NOT NULL GROUP BY 1, 2, 3) new
    WHERE (
        SELECT seen_at > new.at - interval '1 day' FROM jobyard.tenants_seen
        WHERE tenant = new.tenant AND app = new.app AND system = new.system
    ) IS NOT true
    ON CONFLICT (tenant, app, system) DO UPDATE SET seen_at = excluded.seen_at
), counts AS (
    SELECT at, app, system, tenant, name, measure, bin, count FROM given WHERE tenant IS NOT NULL
    UNION ALL
    SELECT at, app, system, '', name, measure, bin, sum(count) FROM given GROUP BY at, app, system, name, measure, bin
)
INSERT INTO jobyard.figures (merge_at, start, app, system, shard, tenants, names, measures, bins, counts)
SELECT date_bin('5 minutes', now(), 'epoch') + interval '5 minutes', at, app, system,
    jobyard.shard_of(tenant, name, measure) AS shard,
    array_agg(tenant), array_agg(name), array_agg(measure), array_agg(bin), array_agg(count::integer)
FROM counts GROUP BY shard, at, app, system

-- name: merge
WITH due AS (
    SELECT merge_at, shard FROM jobyard.figures WHERE merge_at <= now() ORDER BY merge_at, shard LIMIT 1
), taken AS (
    DELETE FROM jobyard.figures WHERE merge_at = (SELECT merge_at FROM due) AND shard = (SELECT shard FROM due)
    RETURNING jobyard.period_of(start) AS start, app, system, shard, tenants, names, measures, bins, counts
), counts AS (
    SELECT start, app, system, shard, tenant, name, measure, bin, sum(count) AS count
    FROM (
        SELECT start, app, system, shard, unnest(tenants) AS tenant, unnest(names) AS name, unnest(measures) AS measure,
            unnest(bins) AS bin, unnest(counts) AS count
        FROM taken WHERE jobyard.outgrown_at(start) > now()
    ) unpacked
    GROUP BY start, app, system, shard, tenant, name, measure, bin
), merged AS (
    INSERT INTO jobyard.figures (merge_at, start, app, system, shard, tenants, names, measures, bins, counts)
    SELECT jobyard.outgrown_at(start), start, app, system, shard,
        array_agg(tenant), array_agg(name), array_agg(measure), array_agg(bin), array_agg(count::integer)
    FROM counts GROUP BY start, app, system, shard
)
SELECT EXISTS (SELECT FROM due)
