"""This package is the web inbox. Like the command line, it goes through the public API."""
