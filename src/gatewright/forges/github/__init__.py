"""GitHub, through the user's `gh`: issues to start from, and pull requests to land by."""
