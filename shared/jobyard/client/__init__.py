"""How an app reaches Jobyard: over NATS, over HTTP, or inside the caller's transaction."""
