class Problem(Exception):
    """Ends the command with this text, and no traceback."""
