"""The web console and its JSON API. It calls `Host` and `Attendant`, and holds no rules."""
