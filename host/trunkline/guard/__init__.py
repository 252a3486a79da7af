"""The checks between a caller and a tool. `calls/authorizer.py` runs them in order."""
