"""Importing purchasing records from the files that an ERP exports. `loader` runs an import."""
