"""Choosing a bulk action, its preview, and its results."""
