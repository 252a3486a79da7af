"""The limits that a client puts on a server: reading them, and keeping them in the registry."""
