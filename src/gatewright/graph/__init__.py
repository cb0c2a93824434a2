"""This package has the graph document, its rules and what follows from its shape. It is pure."""
