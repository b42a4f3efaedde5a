-- name: record
INSERT INTO jobyard.servers AS old (id, app, name, release, types, cpus, slots, cpu_load, state, seen_at)
SELECT DISTINCT ON (s.id) s.id, heard.app, s.name, s.release, s.types, s.cpus, s.slots, coalesce(s.cpu_load, 0), heard.state, now()
FROM jsonb_to_recordset($servers) heard (app text, state text, server jsonb),
    jsonb_populate_record(NULL::jobyard.servers, heard.server) s
-- One app's executor cannot speak for another's.
WHERE NOT EXISTS (SELECT FROM jobyard.servers known WHERE known.id = s.id AND known.app <> heard.app)
ORDER BY s.id
ON CONFLICT (id) DO UPDATE
SET cpu_load = excluded.cpu_load, state = excluded.state, seen_at = excluded.seen_at
-- A late message does not bring a process back.
WHERE old.state NOT IN ('crashed', 'stopped')

-- name: mark_lost
WITH lost AS (
    UPDATE jobyard.servers SET state = 'lost'
    WHERE state IN ('active', 'draining') AND seen_at < $silent_since
    RETURNING id, state
)
SELECT id, coalesce(lost.state, servers.state) AS state FROM jobyard.servers LEFT JOIN lost USING (id)
