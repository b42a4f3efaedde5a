"""What a scheduler does unasked: one loop a file."""
