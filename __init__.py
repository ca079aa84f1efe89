"""Thematica: supervised image classification for QGIS. `thematica.core` also runs without QGIS."""

import sys

__version__ = "0.5.0"

# When QGIS unloads a plugin, it removes only some of its modules. The others would be mixed with a newer release.
for _name in [name for name in sys.modules if name.startswith(f"{__name__}.")]:
    del sys.modules[_name]


def classFactory(iface: object) -> object:
    from .plugin import ThematicaPlugin

    return ThematicaPlugin()
