"""This package draws graphs.

`describe` turns a graph into a `scene`, which `layout` and `arrows` place on a grid. `terminal` and `svg` draw that
grid, and `mermaid` writes the scene for a viewer to lay out.
"""
