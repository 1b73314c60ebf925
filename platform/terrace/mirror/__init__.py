"""Fetches engines and providers once, verifies them, and keeps them on disk for every tenant's runners."""
