"""The fleet file: its schema and its loaders."""
