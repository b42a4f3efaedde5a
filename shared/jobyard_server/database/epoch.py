"""Tells when a position or a version that was read from PostgreSQL no longer counts.

After a crash or a failover, the ids of the commits that were lost are given out again. No statement need fail
to show it: a pooler holds them until the new server is there.
"""

# When only a backend crashes, the server's start time stays, but its statistics begin again.
EPOCH = "greatest(pg_postmaster_start_time(), pg_stat_get_bgwriter_stat_reset_time())"
