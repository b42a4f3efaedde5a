-- name: sums
SELECT {key}, measure::text, array_agg(bin), array_agg(count) FROM (
    SELECT {key}, measure, bin, sum(count) AS count FROM (
        SELECT date_bin($period, start, 'epoch') AS start, app, unnest(tenants) AS tenant, unnest(names) AS name,
            unnest(measures) AS measure, unnest(bins) AS bin, unnest(counts) AS count
        FROM jobyard.figures
        WHERE start >= $since AND {where} AND shard = ANY (ARRAY(
            SELECT DISTINCT jobyard.shard_of(tenant, name, CASE WHEN $of_errors THEN 'e' ELSE 'r' END::"char")
            FROM unnest($tenants::text[]) tenant LEFT JOIN unnest($names::text[]) name ON tenant = ''
        ))
    ) unpacked
    WHERE tenant = ANY ($tenants) AND name = ANY ($names) AND (measure = 'e') = $of_errors
    GROUP BY {key}, measure, bin
) bins
GROUP BY {key}, measure
