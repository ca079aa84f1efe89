"""Some installations of QGIS lack scipy or cannot import it, so only the methods that need it load it.

Finding the modules of a package, so that a new method is a new file and no list needs an entry.
"""

from __future__ import annotations

import importlib
import pkgutil
from types import ModuleType
from typing import Any

from .errors import ThematicaError


def scipy_module(name: str) -> Any:
    """Such as `scipy_module("special")`."""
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
    """For a method that is only faster with it."""
    try:
        return scipy_module(name) is not None
    except ThematicaError:
        return False


def import_modules(package: str) -> list[ModuleType]:
    folders = importlib.import_module(package).__path__
    return [importlib.import_module(found.name) for found in pkgutil.walk_packages(folders, f"{package}.")]
