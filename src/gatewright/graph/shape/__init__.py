"""What follows from a valid graph. Each module answers one kind of question, and `Shape` has them all."""

from gatewright.graph.shape.guards import Guards
from gatewright.graph.shape.planning import Planning
from gatewright.graph.shape.structure import HOOKS, Check

__all__ = ["HOOKS", "Check", "Shape"]


class Shape(Planning, Guards):
    pass
