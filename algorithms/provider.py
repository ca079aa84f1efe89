"""The Processing provider."""

from __future__ import annotations

from qgis.core import QgsApplication, QgsProcessingModelAlgorithm, QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from ..core.runtime.imports import import_modules
from .base import ICONS, PLUGIN, Algorithm

RASTER_FORMATS = {  # the extension for each GDAL driver
    "GTiff": "tif",
    "VRT": "vrt",
    "HFA": "img",
    "ENVI": "dat",
    "JP2OpenJPEG": "jp2",
    "PNG": "png",
    "netCDF": "nc",
}


def algorithm_types() -> list[type[Algorithm]]:
    """Every algorithm class in this package that declares its own id."""
    members = (member for module in import_modules(__package__) for member in vars(module).values())
    found = (member for member in members if isinstance(member, type) and issubclass(member, Algorithm))
    return [algorithm for algorithm in dict.fromkeys(found) if "key" in vars(algorithm)]


class ThematicaProvider(QgsProcessingProvider):
    def id(self) -> str:
        return "thematica"

    def name(self) -> str:
        return "Thematica"

    def icon(self) -> QIcon:
        return QIcon(self.svgIconPath())

    def svgIconPath(self) -> str:
        return str(ICONS / "thematica.svg")

    def defaultRasterFileExtension(self) -> str:
        return "tif"

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return list(RASTER_FORMATS.values())

    # QGIS 4 calls these two instead of the two above.
    def defaultRasterFileFormat(self) -> str:
        return "GTiff"

    def supportedOutputRasterLayerFormatAndExtensions(self) -> list[tuple[str, str]]:
        return list(RASTER_FORMATS.items())

    def loadAlgorithms(self) -> None:
        for algorithm in algorithm_types():
            self.addAlgorithm(algorithm())
        if QgsApplication.processingRegistry().providerById(self.id()):
            self.load_examples()

    def load_examples(self) -> None:
        """Add the example models. A model finds its algorithms in the registry, so register the provider first."""
        for path in sorted(PLUGIN.glob("models/*.model3")):
            model = QgsProcessingModelAlgorithm()
            if model.fromFile(str(path)):
                self.addAlgorithm(model)
        self.algorithmsLoaded.emit()
