"""The tools of all sources: their names, effects and schemas, and search over them."""
