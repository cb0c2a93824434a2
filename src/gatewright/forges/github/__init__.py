"""This package reaches GitHub through the user's `gh`, for issues to start from and pull requests to land by."""
