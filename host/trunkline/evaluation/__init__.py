"""Scores on a user's own labelled cases."""
