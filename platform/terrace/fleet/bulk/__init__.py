"""One change to many workspaces.

`specs` says what can be asked for, `actions` what a person does with it, and `work` what the worker does.
`deeds` makes the change to one workspace, with `module_versions` for the hardest kind.
"""
