"""The providers' message formats: reading tool calls, and writing tools and results."""
