"""Test handlers and the code that enqueues them."""
