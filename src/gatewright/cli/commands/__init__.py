"""Each module here defines a group of commands, and is imported only when one of them is given."""
