"""What to do and in which order. It is decided from a plan and a snapshot alone."""
