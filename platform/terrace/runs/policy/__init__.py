"""Judges runs' plans by the policy sets in force, in the worker. gates/policies.py reads the verdicts."""
