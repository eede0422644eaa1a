"""Text, JSON, Markdown and HTML, from data."""
