-- name: delete
DELETE FROM jobyard.{table} WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM jobyard.{table} WHERE {condition} LIMIT $most FOR UPDATE SKIP LOCKED
)) RETURNING 1

-- name: flows
-- Deletes a batch of what deleted flows have stored, and says whether there may be more.
WITH flows AS MATERIALIZED (
    SELECT id FROM jobyard.deleted_flows ORDER BY id LIMIT $most::integer / 10 FOR UPDATE SKIP LOCKED
), calls AS (
    DELETE FROM jobyard.calls WHERE ctid = ANY (ARRAY(
        SELECT c.ctid FROM flows, LATERAL (SELECT ctid FROM jobyard.calls WHERE job_id = flows.id LIMIT $most) c LIMIT $most
    )) RETURNING 1
), children AS (
    DELETE FROM jobyard.children WHERE ctid = ANY (ARRAY(
        SELECT c.ctid FROM flows, LATERAL (SELECT ctid FROM jobyard.children WHERE flow_id = flows.id LIMIT $most) c LIMIT $most
    )) RETURNING 1
), signals AS (
    DELETE FROM jobyard.signals WHERE ctid = ANY (ARRAY(
        SELECT s.ctid FROM flows, LATERAL (SELECT ctid FROM jobyard.signals WHERE job_id = flows.id LIMIT $most) s LIMIT $most
    )) RETURNING 1
), forgotten AS (
    DELETE FROM jobyard.deleted_flows WHERE id = ANY (ARRAY(SELECT id FROM flows))
        AND $most > ALL (SELECT count(*) FROM calls UNION SELECT count(*) FROM children UNION SELECT count(*) FROM signals)
)
SELECT EXISTS (SELECT FROM flows)

-- name: past_job_counts
-- In the order of the key, so that two schedulers cannot deadlock.
WITH past AS (
    DELETE FROM jobyard.job_count_parts WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM jobyard.job_count_parts WHERE isfinite(period) AND period < now() - interval '10 seconds'
        LIMIT $most FOR UPDATE SKIP LOCKED
    )) RETURNING *
), added AS (
    INSERT INTO jobyard.job_count_parts AS old
    SELECT app, type, queue, slots, priority, newest_only, system, placement, sum(jobs) FROM past
    GROUP BY 1, 2, 3, 4, 5, 6, 7, 8 ORDER BY 1, 2, 3, 4, 5, 6, 7, 8
    ON CONFLICT (app, period, type, queue, slots, priority, newest_only, system, placement)
    DO UPDATE SET jobs = old.jobs + excluded.jobs
)
SELECT 1 FROM past

-- name: recount
-- It adds the difference as of one moment, so turns go on meanwhile. That goes into a period of its own, which
-- `past_job_counts` merges like any other. Of two schedulers that try at once, only one finds the request.
WITH asked AS (DELETE FROM jobyard.recount RETURNING 1)
INSERT INTO jobyard.job_count_parts
SELECT app, type, queue, slots, priority, newest_only, system, placement, sum(jobs * sign), now()
FROM (SELECT *, 1 AS sign FROM jobyard.counted_jobs UNION ALL SELECT *, -1 FROM jobyard.job_counts) both_counts
WHERE EXISTS (SELECT FROM asked)
GROUP BY 1, 2, 3, 4, 5, 6, 7, 8 HAVING sum(jobs * sign) <> 0
