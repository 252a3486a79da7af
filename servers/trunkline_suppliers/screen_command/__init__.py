"""The `screen` command: reading a file of names, and writing the report."""
