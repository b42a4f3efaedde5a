-- name: post
SELECT NULL::bigint, NULL::json FROM jobyard.append(ARRAY(
    SELECT ($app::text, $type::text, args, jsonb_strip_nulls(options))::jobyard.entry
    FROM unnest($args::json[], $options::jsonb[]) AS mail (args, options)
), $caller)
