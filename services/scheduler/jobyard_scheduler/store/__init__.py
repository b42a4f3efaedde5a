"""The scheduler's SQL: named, set-based statements that hold no policy."""
