"""Plain ASGI handlers in front of Django, for waits and large uploads.

Django holds a thread for each waiting view and reads a whole body before it authenticates.
"""
