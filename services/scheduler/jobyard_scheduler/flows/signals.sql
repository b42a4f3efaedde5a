-- name: obstacles
SELECT (SELECT count(*) FROM jobyard.signals WHERE job_id = $job_id AND state = 'untaken'),
    jobyard.schema_against($job_id, $name, $value)

-- name: untaken
SELECT w.job_id FROM ITEMS(job_id bigint, names json) w WHERE EXISTS (
    SELECT FROM jobyard.signals
    WHERE job_id = w.job_id AND name = ANY (ARRAY(SELECT json_array_elements_text(w.names))) AND state = 'untaken' OFFSET 0
)
