"""Everything that crosses NATS or HTTP, as msgspec structs. `proto/` is generated from them."""
