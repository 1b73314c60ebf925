"""The projects of an atlantis.yaml as workspaces."""
