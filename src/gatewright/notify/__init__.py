"""Notifications tell a person that a run needs them, or has ended."""
