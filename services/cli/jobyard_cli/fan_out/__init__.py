"""`jobyard enqueue --from FILE`: one job for each row of a CSV or JSON Lines file."""
