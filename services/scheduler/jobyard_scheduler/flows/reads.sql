-- name: job
SELECT flow, clock_timestamp() AS now FROM jobyard.jobs WHERE id = ANY (ARRAY[$job_id::bigint]) AND app || '' = $app

-- name: signal
SELECT s.* FROM unnest($names::text[]) wanted,
LATERAL (
    SELECT id, name, value FROM jobyard.signals
    WHERE job_id = $job_id AND name = wanted AND state = 'untaken' AND (at > $until) IS NOT true ORDER BY id LIMIT 1
) s
ORDER BY id LIMIT 1

-- name: calls
-- Recursive, so that it unpacks no value past the end of the page. JSON writes a character in up to six bytes.
WITH RECURSIVE page (position, bytes) AS (
    SELECT $position::integer - 1, 0::bigint
    UNION ALL
    SELECT c.position, bytes + 300 + 6 * length(concat(c.name, c.error_type, c.error, c.signals))
        + coalesce(octet_length(c.value::text), 0) + CASE WHEN c.kind = 'run' THEN (
            SELECT coalesce(sum(6 * length(concat(error)) + coalesce(octet_length(result::text), 0)), 0) FROM jobyard.children
            WHERE flow_id = $job_id AND position = c.position AND number = 0
        ) ELSE 0 END
    FROM page, LATERAL (SELECT * FROM jobyard.calls WHERE job_id = $job_id AND position = page.position + 1 LIMIT 1) c
    WHERE bytes <= $most_bytes::bigint AND page.position < $position + $most::integer
)
SELECT c.position, kind, name, finished_at, value, error_type, c.error AS call_error, signals, until, counts, child.*,
    (SELECT max(position) FROM jobyard.calls WHERE job_id = $job_id) AS last
FROM page, LATERAL (SELECT * FROM jobyard.calls WHERE job_id = $job_id AND position = page.position LIMIT 1) c
LEFT JOIN LATERAL (
    SELECT job_id AS id, type, state, reason, error, result FROM jobyard.children
    WHERE c.kind = 'run' AND c.children = 1 AND flow_id = $job_id AND position = c.position AND number = 0 LIMIT 1
) child ON true
WHERE page.position >= $position AND bytes <= $most_bytes ORDER BY c.position

-- name: children
WITH RECURSIVE page (number, bytes, id, type, state, reason, error, result) AS (
    SELECT $first::integer - 1, 0::bigint, NULL::bigint, NULL::text, NULL::text, NULL::text, NULL::text, NULL::json
    UNION ALL
    SELECT c.number, bytes + 200 + 6 * length(concat(c.error)) + coalesce(octet_length(c.result::text), 0),
        c.job_id, c.type, c.state, c.reason, c.error, c.result
    FROM page, LATERAL (
        SELECT * FROM jobyard.children WHERE flow_id = $job_id AND position = $position AND number = page.number + 1 LIMIT 1
    ) c
    WHERE bytes <= $most_bytes::bigint AND page.number < $first + $most::integer
        AND c.number < (SELECT children FROM jobyard.calls WHERE job_id = $job_id AND position = $position)
)
SELECT * FROM page WHERE number >= $first AND bytes <= $most_bytes AND state <> 'open' ORDER BY number
