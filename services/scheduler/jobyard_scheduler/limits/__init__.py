"""What turns do for the limits in `jobyard_server/limits`: counting starts, back-offs, and the quota."""
