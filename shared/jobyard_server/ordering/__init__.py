"""The order in which ready jobs start. The scheduler claims by it, and forecasts run it forward."""
