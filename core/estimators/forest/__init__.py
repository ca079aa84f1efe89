"""The random forest: `growing` makes `trees`, and `voting` runs pixels through them."""

from .classifier import RandomForest

__all__ = ["RandomForest"]
