"""The settings, the routes and the server's processes."""

import gc

# At Python's 700, the collector runs many times in each request, and takes a seventh of a process's start.
gc.set_threshold(10_000)
