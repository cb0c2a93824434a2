"""A forge, such as GitHub, supplies issues to start from and pull requests to land by."""
