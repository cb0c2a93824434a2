"""Pictures of a graph.

`describing` decides what a picture says, as a `Scene`. Mermaid takes that as it is. For the terminal and SVG, `layout`
puts it on a grid of character cells, and where that cannot be done or would not be legible, `outline` lists it.
"""
