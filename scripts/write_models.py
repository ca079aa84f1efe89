"""Write the example models in models/. Run it on the oldest supported QGIS, so that every version opens them."""

from __future__ import annotations

import importlib
import sys
import tempfile
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsApplication,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelOutput,
    QgsProcessingModelParameter,
)
from qgis.core import QgsProcessingModelChildParameterSource as Source
from qgis.PyQt.QtCore import QPointF

ROOT = Path(__file__).resolve().parent.parent
GROUP = "Example models"


class Example:
    def __init__(self, name: str, title: str, help: str) -> None:
        self._path = ROOT / "models" / f"{name}.model3"
        self._model = QgsProcessingModelAlgorithm(title, GROUP, "examples")
        self._model.setHelpContent({"ALG_DESC": help})

    def ask(self, algorithm: str, parameter: str, name: str = "", title: str = "", parent: str = "") -> Source:
        """Add an input to the model, as a copy of an algorithm's parameter. `parent` is the layer of a field."""
        template = QgsApplication.processingRegistry().algorithmById(f"thematica:{algorithm}")
        definition = template.parameterDefinition(parameter).clone()
        definition.setMetadata({})  # it names a class of the plugin, whose folder may have any name
        definition.setName(name or parameter)
        definition.setDescription(title or definition.description())
        if parent:
            definition.setParentLayerParameterName(parent)
        component = QgsProcessingModelParameter(definition.name())
        component.setPosition(QPointF(130, 50 + 80 * len(self._model.parameterComponents())))
        self._model.addModelParameter(definition, component)
        self._model.setParameterOrder([each.parameterName() for each in self._model.orderedParameters()])
        return Source.fromModelParameter(definition.name())

    def step(self, name: str, algorithm: str, outputs: dict[str, str] | None = None, **inputs: Any) -> None:
        """Add an algorithm. `outputs` has a title for each of its outputs that is also an output of the model."""
        child = QgsProcessingModelChildAlgorithm(f"thematica:{algorithm}")
        child.setChildId(name)
        child.setDescription(child.algorithm().displayName())
        place = len(self._model.childAlgorithms())
        child.setPosition(QPointF(430 + 90 * place, 60 + 130 * place))
        for parameter, value in inputs.items():
            child.addParameterSources(
                parameter, [value if isinstance(value, Source) else Source.fromStaticValue(value)]
            )
        given = {title: QgsProcessingModelOutput(title, title) for title in (outputs or {}).values()}
        for row, (output, title) in enumerate((outputs or {}).items()):
            given[title].setChildId(name)
            given[title].setChildOutputName(output)
            given[title].setPosition(child.position() + QPointF(300, 30 + 45 * row))
        child.setModelOutputs(given)
        self._model.addChildAlgorithm(child)

    def training(self) -> dict[str, Source]:
        return {name: self.ask("maximumlikelihood", name) for name in ("TRAINING", "CLASS_FIELD")}

    def reference(self) -> dict[str, Source]:
        return {name: self.ask("accuracy", name) for name in ("REFERENCE", "REFERENCE_FIELD")}

    def save(self) -> None:
        self._model.updateDestinationParameters()
        if not self._model.toFile(str(self._path)):
            sys.exit(f"Cannot write {self._path}")


def result(step: str, output: str = "OUTPUT") -> Source:
    return Source.fromChildOutput(step, output)


def archives() -> None:
    help = (
        "Imports Sentinel-2 or Landsat downloads, masks their clouds, and takes the median of the clear dates. It then "
        "classifies that composite and assesses the map."
    )
    model = Example("archives", "From archives to an assessed map", help)
    downloads = {name: model.ask("importproducts", name) for name in ("INPUT", "EXTENT")}
    model.step("import", "importproducts", **downloads)
    model.step("composite", "composite", {"OUTPUT": "Composite"}, INPUT=result("import", "IMAGES"))
    model.step("classify", "autoclassify", {"OUTPUT": "Map"}, INPUT=result("composite"), **model.training())
    model.step("assess", "accuracy", {"REPORT": "Accuracy"}, CLASSIFIED=result("classify"), **model.reference())
    model.save()


def whole_path() -> None:
    help = "Stacks band files, selects useful bands, classifies, smooths the probabilities and assesses the map."
    model = Example("whole_path", "From band files to an assessed map", help)
    model.step("stack", "stackbands", INPUT=model.ask("stackbands", "INPUT"))
    training = model.training()
    model.step("select", "sequentialsearch", INPUT=result("stack"), COUNT=0, **training)
    model.step("classify", "maximumlikelihood", INPUT=result("select"), **training)
    model.step("smooth", "smoothprobabilities", {"OUTPUT": "Map"}, INPUT=result("classify", "PROBABILITIES"))
    model.step("assess", "accuracy", {"REPORT": "Accuracy"}, CLASSIFIED=result("smooth"), **model.reference())
    model.save()


def purified() -> None:
    help = (
        "Classifies twice: with the original training areas, and with the purified training pixels. It then tests "
        "whether the accuracies of the two maps differ. In the comparison, the first map is the purified one."
    )
    model = Example("purified", "Does purifying help", help)
    image, training = model.ask("maximumlikelihood", "INPUT"), model.training()
    model.step("plain", "maximumlikelihood", {"OUTPUT": "Unpurified"}, INPUT=image, **training)
    model.step("purify", "purifysamples", INPUT=image, **training)
    model.step(
        "pure", "maximumlikelihood", {"OUTPUT": "Purified"}, INPUT=image, **{**training, "TRAINING": result("purify")}
    )
    maps = {"CLASSIFIED": result("pure"), "OTHER": result("plain")}
    model.step("compare", "compareaccuracy", {"REPORT": "Comparison"}, **maps, **model.reference())
    model.save()


def transfer() -> None:
    help = "Trains a random forest on one image, and applies it to another image that has the same bands."
    model = Example("transfer", "Train on one image and map another", help)
    image = model.ask("randomforest", "INPUT", title="Image to train on")
    model.step("train", "randomforest", {"MODEL": "Model"}, INPUT=image, **model.training())
    other = model.ask("applymodel", "INPUT", "OTHER", "Image to map")
    model.step("apply", "applymodel", {"OUTPUT": "Map"}, INPUT=other, MODEL=result("train", "MODEL"))
    model.save()


def change() -> None:
    help = (
        "Classifies the images of two dates, and compares the maps. It also draws random points on the from-to map. "
        "Label them in the panel to get the areas of change with intervals. The same training areas can serve for "
        "both dates only if their classes did not change."
    )
    model = Example("change", "From two images to a change map", help)
    for date, title in (("BEFORE", "earlier"), ("AFTER", "later")):
        image = model.ask("maximumlikelihood", "INPUT", date, f"The {title} image")
        layer = f"{date}_TRAINING"
        training = model.ask("maximumlikelihood", "TRAINING", layer, f"Training areas of the {title} date")
        field = model.ask("maximumlikelihood", "CLASS_FIELD", f"{date}_FIELD", "Their class field", layer)
        outputs = {"OUTPUT": f"The {title} map"}
        model.step(title, "autoclassify", outputs, INPUT=image, TRAINING=training, CLASS_FIELD=field)
    outputs = {"OUTPUT": "From-to map", "TABLE": "From-to areas", "REPORT": "Change"}
    model.step("compare", "changematrix", outputs, BEFORE=result("earlier"), AFTER=result("later"))
    model.step("sample", "samplingdesign", {"OUTPUT": "Points to label"}, CLASSIFIED=result("compare"), SIZE=500)
    model.save()


def polygons() -> None:
    help = "Classifies an aerial image, gives one class to each segment, and converts the map to polygons."
    model = Example("polygons", "From an aerial image to polygons", help)
    image = model.ask("autoclassify", "INPUT")
    model.step("classify", "autoclassify", INPUT=image, **model.training())
    model.step("segment", "segment", INPUT=image, SIZE=model.ask("segment", "SIZE"))
    scores = {"INPUT": result("classify", "PROBABILITIES"), "SEGMENTS": result("segment")}
    model.step("objects", "classifyobjects", {"OUTPUT": "Map"}, **scores)
    model.step("trace", "maptopolygons", {"OUTPUT": "Polygons"}, CLASSIFIED=result("objects"))
    model.save()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as parent:
        Path(parent, "thematica").symlink_to(ROOT)
        sys.path.insert(0, parent)
        application = QgsApplication([], False, parent)
        application.initQgis()
        plugin = importlib.import_module("thematica").classFactory(None)
        plugin.initProcessing()
        for example in (archives, whole_path, purified, transfer, change, polygons):
            example()
