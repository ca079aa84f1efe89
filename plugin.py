"""The plugin object that QGIS loads. It adds the Processing provider, and removes it when it is unloaded."""

from __future__ import annotations

from qgis.core import QgsApplication

from .algorithms.provider import ThematicaProvider


class ThematicaPlugin:
    def __init__(self) -> None:
        self._provider: ThematicaProvider | None = None

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = ThematicaProvider()
            QgsApplication.processingRegistry().addProvider(self._provider)
            self._provider.load_examples()

    def initGui(self) -> None:
        self.initProcessing()

    def unload(self) -> None:
        if self._provider is not None:
            # Remove it by id, because at shutdown QGIS may have deleted the provider already.
            QgsApplication.processingRegistry().removeProvider("thematica")
            self._provider = None
