"""Code that the host and the servers share. It is not a public API."""
