"""A job: its phases, its admission, its outcomes, and what people can do to it."""
