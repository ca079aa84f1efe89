"""Importing modules at run time: scipy when a method needs it, and all modules of a package."""

from __future__ import annotations

import importlib
import pkgutil
from types import ModuleType
from typing import Any

from .errors import ThematicaError


def scipy_module(name: str) -> Any:
    """Import a module of scipy, such as "special". Some installations of QGIS have no working scipy."""
    try:
        return importlib.import_module(f"scipy.{name}")
    except ImportError as cause:
        raise ThematicaError(
            f"This method needs the Python package scipy, which could not be loaded ({cause}). "
            "Install it for the Python that QGIS uses, and restart QGIS. "
            "On Debian and Ubuntu, run 'sudo apt install python3-scipy'. "
            "With Flatpak, run 'flatpak run --command=pip3 org.qgis.qgis install --user scipy'. "
            "Elsewhere, run 'python3 -m pip install scipy'."
        ) from cause


def has_scipy(name: str) -> bool:
    """Whether a module of scipy can be imported. This is for methods that also work without it."""
    try:
        return scipy_module(name) is not None
    except ThematicaError:
        return False


def import_modules(package: str) -> list[ModuleType]:
    """Import every module of a package, so that a new method or algorithm is found without being listed."""
    folders = importlib.import_module(package).__path__
    return [importlib.import_module(found.name) for found in pkgutil.walk_packages(folders, f"{package}.")]
