"""The overview-api: Jobyard over HTTP."""
