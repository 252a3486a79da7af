"""Merging imported tickets into the store. `loader` runs an import and does all its writes."""
