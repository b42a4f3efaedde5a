"""`jobyard dev`: PostgreSQL, NATS and the services on one machine."""
