"""The management commands: the controller process, set-up, and generated files."""
