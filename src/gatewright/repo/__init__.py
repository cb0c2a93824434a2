"""Everything that calls git: workspaces, snapshots, merging and landing."""
