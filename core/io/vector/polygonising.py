"""Moved to core/io/polygonising.py."""

from ..polygonising import polygonise

__all__ = ["polygonise"]
