"""What every service runs on: its environment, process, probes and requests."""
