"""This package has everything that calls git: workspaces, snapshots, merging and landing."""
