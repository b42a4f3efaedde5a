"""The scheduler: accepts jobs, hands out leases, records outcomes and publishes events."""
