"""What every service runs on: its environment, connections, probes and log."""
