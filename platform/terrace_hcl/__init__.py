"""Reads and writes HCL, for both the server and the runner. It evaluates nothing but plain strings."""
