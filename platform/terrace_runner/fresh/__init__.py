"""What a second runner checks before it gets credentials that the plan did not have."""
