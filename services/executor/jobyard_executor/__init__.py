"""The executor: offers its slots, runs handlers and reports how they ended."""
