"""Watchlists, and the matching of names against them."""
