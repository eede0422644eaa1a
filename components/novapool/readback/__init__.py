"""The reverse of rendering: from objects to nova.conf, and from its options to settings."""
