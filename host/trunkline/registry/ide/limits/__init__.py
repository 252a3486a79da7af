"""Reads the limits that a client puts on a server. Each client has its own module."""
