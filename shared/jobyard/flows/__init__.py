"""A handler's durable calls. The same code makes them in an executor, in its children and in a test."""
