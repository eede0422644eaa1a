"""The OpenStack half, seen from outside: its configuration, databases and processes."""
