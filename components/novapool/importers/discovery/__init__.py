"""`novapool discover`: reads the hosts, and rewrites the file of their facts."""
