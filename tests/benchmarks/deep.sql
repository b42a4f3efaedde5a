-- name: copy_waiting_job
-- Each column but these four is as the scheduler wrote it.
INSERT INTO jobyard.live_jobs
SELECT copy.*
FROM (SELECT j AS original FROM jobyard.live_jobs j WHERE id = $job) first,
    (SELECT nextval('jobyard.job_ids') AS id, clock_timestamp() AS at FROM generate_series(1, $copies::integer)) new,
    jsonb_populate_record(original, jsonb_build_object(
        'id', new.id, 'uuid', jobyard.uuid_for(new.id), 'created_at', at, 'due_at', at
    )) copy
