"""What the package exports, and the command line and the web inbox are built on."""
