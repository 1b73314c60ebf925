"""Everything that knows about Kubernetes."""
