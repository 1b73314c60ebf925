"""Runs one run: standard library only, and talks only to the web process."""
