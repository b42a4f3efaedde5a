"""Serves the event log: to named subscribers over NATS, and to the streams of `routes/events.py`."""
