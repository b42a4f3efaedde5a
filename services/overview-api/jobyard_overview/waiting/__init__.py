"""In what order jobs wait, why, and until when."""
