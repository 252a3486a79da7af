"""What the host and the servers share. Internal: only the commands and tools are public."""
