"""The sizes past which Jobyard refuses. The SQL functions repeat those that they check."""

KIB = 1024
MIB = 1024 * KIB

VALUE_BYTES = 256 * KIB
VALUE_DEPTH = 64
BATCH_JOBS = 10_000
BATCH_BYTES = 8 * MIB
DEPENDENCIES = 10_000
LOG_BYTES = MIB
ERROR_CHARS = 4_000
TRACEBACK_CHARS = 16_000
TEXT_CHARS = 256
NOTE_CHARS = 2_000
LABELS = 32
ATTEMPTS = 1_000_000
PAGE_ROWS = 1_000
FLOW_CALLS = 10_000
FLOW_BYTES = 32 * MIB
CHILDREN = 1_000_000
UNTAKEN_SIGNALS = 1_000
AWAITED_SIGNALS = 20

# What one NATS message is filled to. The server's default limit is 1 MiB, headers included,
# and it closes a connection that goes over.
MESSAGE_BYTES = 900 * KIB
