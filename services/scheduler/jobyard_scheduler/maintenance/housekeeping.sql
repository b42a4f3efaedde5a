-- name: receipts
DELETE FROM jobyard.receipts WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM jobyard.receipts WHERE created_at < now() - interval '24 hours' LIMIT $most FOR UPDATE SKIP LOCKED
)) RETURNING 1

-- name: totals
DELETE FROM jobyard.totals WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM jobyard.totals WHERE minute < now() - interval '25 hours' LIMIT $most FOR UPDATE SKIP LOCKED
)) RETURNING 1

-- name: servers
DELETE FROM jobyard.servers WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM jobyard.servers WHERE state NOT IN ('active', 'draining') AND seen_at < now() - interval '10 minutes'
    LIMIT $most FOR UPDATE SKIP LOCKED
)) RETURNING 1

-- name: tallies
DELETE FROM jobyard.task_tallies WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM jobyard.task_tallies WHERE needed_until < now() LIMIT $most FOR UPDATE SKIP LOCKED
)) RETURNING 1

-- name: starts
DELETE FROM jobyard.starts WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM jobyard.starts WHERE needed_until < now() LIMIT $most FOR UPDATE SKIP LOCKED
)) RETURNING 1

-- name: lanes
-- The slowest rate that starts anything is one an hour.
DELETE FROM jobyard.lanes WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM jobyard.lanes l
    WHERE rate_limit IS NULL AND (last_start_at > now() - interval '1 hour') IS NOT true
        OR (SELECT deleted FROM jobyard.definitions WHERE app = l.app AND kind = 'queue' AND name = l.queue)
    LIMIT $most FOR UPDATE SKIP LOCKED
)) RETURNING 1
