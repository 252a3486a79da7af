"""What stands between a caller and a server."""
