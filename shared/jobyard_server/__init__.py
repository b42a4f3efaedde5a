"""What the services share, and users' programs do not need."""
