"""`terrace discover`: a checkout's root modules as workspaces. The import of an atlantis.yaml builds on it."""
