"""registry.yaml: its schema, and loading it."""
