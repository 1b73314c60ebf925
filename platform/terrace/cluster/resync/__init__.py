"""Finds the workspaces that are out of line with the cluster, at a cost that does not grow with the fleet.

`unsettled` starts from what changed in the database. `groups` and `watching` start from what changed in the cluster.
"""
