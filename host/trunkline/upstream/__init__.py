"""A connection per server: start, negotiate, reconnect, stop."""
