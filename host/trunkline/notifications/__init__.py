"""Notifications: events go into the store with their cause, and are sent from there."""
