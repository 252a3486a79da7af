"""The host's tables: calls, approvals, pins, runs, memories, progress and long results."""
