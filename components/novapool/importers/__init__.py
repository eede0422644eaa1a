"""Writes projects, fleet files and hosts files from what exists elsewhere."""
