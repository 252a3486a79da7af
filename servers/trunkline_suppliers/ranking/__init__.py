"""Listing suppliers in the order of one figure."""
