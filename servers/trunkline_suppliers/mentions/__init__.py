"""Finding the suppliers, listed names and document numbers that a text names."""
