-- name: rollouts
SELECT app, coalesce(version, release), began_at FROM jobyard.rollouts JOIN jobyard.releases USING (app, release)
WHERE app = ANY ($apps) AND app <> 'system' AND began_at >= $since ORDER BY began_at DESC LIMIT $most
