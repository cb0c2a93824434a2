"""This package reads what users write: graph files, gatewright.toml, and the project files that hint at commands."""
