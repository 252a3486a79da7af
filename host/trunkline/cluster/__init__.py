"""Runs that workers drive, by way of Temporal."""
