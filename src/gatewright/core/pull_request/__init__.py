"""A run that lands by pull request: it publishes its work, and then follows what becomes of it."""
