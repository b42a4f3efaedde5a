"""A plain model of what may run when, and random steps that compare real services with it."""
