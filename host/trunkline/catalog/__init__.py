"""The tools of all servers: their names, effects and schemas."""
