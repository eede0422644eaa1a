"""Nova's own options, release by release. The list is read when it is first asked for."""
