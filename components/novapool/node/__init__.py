"""The programs that run inside the pods."""
