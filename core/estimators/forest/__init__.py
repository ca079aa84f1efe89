"""The random forest: `growing` builds the `trees`, and `voting` classifies pixels with them."""

from .classifier import RandomForest

__all__ = ["RandomForest"]
