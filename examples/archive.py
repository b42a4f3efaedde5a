import gzip
import hashlib
from pathlib import Path

from jobyard import App, Context

app = App("archive")


@app.job(attempts=3, timeout="1m")
def compress(ctx: Context, source: str, target: str) -> str:
    data = Path(source).read_bytes()
    ctx.progress(0.5, f"compressing {len(data):,} bytes")
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    Path(target).write_bytes(gzip.compress(data))
    return hashlib.sha256(data).hexdigest()
