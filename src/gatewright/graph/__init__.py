"""The graph document, its rules and what follows from its shape. Pure."""
