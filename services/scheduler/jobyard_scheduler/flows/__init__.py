"""Jobs whose handlers make durable calls: their steps, waits, signals, children and undo jobs."""
