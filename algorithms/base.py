"""The base class of every algorithm, and the groups of the toolbox."""

from __future__ import annotations

import html
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from qgis import utils
from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputDefinition,
    QgsProcessingOutputHtml,
    QgsProcessingParameterDefinition,
)
from qgis.PyQt.QtGui import QIcon

from ..core.io.paths import without_secrets
from ..core.runtime.errors import ThematicaError
from ..core.runtime.feedback import Feedback, running
from ..qgis_bridge.translation import tr
from .inputs import Inputs
from .parameters import is_image, zero_fill
from .results import Results

PLUGIN = Path(__file__).absolute().parent.parent
ICONS = PLUGIN / "icons"
MANUAL = PLUGIN / "docs"
MANUAL_SCHEME = "thematica"  # the desktop opens such links in gui/manual.py


class Group(NamedTuple):
    key: str  # also the name of its icon
    title: str
    page: str  # its page in the manual


# The toolbox sorts by title, so the numbers put the groups in the order in which they are used.
# A tenth group would sort before the second.
PREPARE = Group("prepare", tr("1. Prepare"), "products.md")
FEATURES = Group("features", tr("2. Features"), "features.md")
TRAINING = Group("training", tr("3. Training data"), "training-data.md")
SELECTION = Group("selection", tr("4. Feature selection"), "selection.md")
CLASSIFY = Group("classify", tr("5. Classify"), "decision-rules.md")
REFINE = Group("refine", tr("6. Refine and segment"), "context.md")
CHANGE = Group("change", tr("7. Change"), "change.md")
ACCURACY = Group("accuracy", tr("8. Accuracy"), "accuracy.md")
DELIVER = Group("deliver", tr("9. Deliver"), "deliverables.md")


class Algorithm(QgsProcessingAlgorithm):
    """A subclass sets the class attributes and defines `parameters` and `execute`. It stores nothing about a run.

    The methods with camelCase names implement QGIS's interface, and subclasses do not override them.
    """

    key: ClassVar[str]  # the id in Processing
    title: ClassVar[str]
    section: ClassVar[Group]
    keywords: ClassVar[Sequence[str]] = ()
    help: ClassVar[str]  # plain text, with an empty line between paragraphs
    page: ClassVar[str] = ""  # its page in the manual, if that is not the page of the section

    def parameters(self) -> Sequence[QgsProcessingParameterDefinition]:
        raise NotImplementedError

    def values(self) -> Sequence[QgsProcessingOutputDefinition]:
        """Outputs that are not files, such as numbers that a model can branch on."""
        return ()

    def check(self, inputs: Inputs) -> None:
        """Raise a core error for any mistake that can be found without reading pixels or features."""

    def execute(self, inputs: Inputs, results: Results, feedback: Feedback) -> None:
        raise NotImplementedError

    def all_parameters(self) -> list[QgsProcessingParameterDefinition]:
        """The subclass's parameters. If one is an image, ZERO_FILL is added before the first output."""
        parameters = list(self.parameters())
        if any(map(is_image, parameters)):
            outputs = (position for position, each in enumerate(parameters) if each.isDestination())
            parameters.insert(next(outputs, len(parameters)), zero_fill())
        return parameters

    def manual_page(self) -> str:
        return self.page or self.section.page

    def name(self) -> str:
        return self.key

    def displayName(self) -> str:
        return self.title

    def group(self) -> str:
        return self.section.title

    def groupId(self) -> str:
        return self.section.key

    def tags(self) -> list[str]:
        return list(self.keywords)

    def shortHelpString(self) -> str:
        paragraphs = [html.escape(paragraph, quote=False) for paragraph in self.help.split("\n\n")]
        return "\n".join([*paragraphs, f'<a href="{self.helpUrl()}">{tr("More in the manual")}</a>'])

    def helpUrl(self) -> str:
        return f"{MANUAL_SCHEME}:{self.manual_page()}" if utils.iface else (MANUAL / self.manual_page()).as_uri()

    def icon(self) -> QIcon:
        return QIcon(self.svgIconPath())

    def svgIconPath(self) -> str:
        return str(ICONS / f"{self.section.key}.svg")

    def createInstance(self) -> Algorithm:
        return type(self)()

    def initAlgorithm(self, configuration: dict[str, Any] | None = None) -> None:
        for parameter in self.all_parameters():
            is_report = parameter.name() == "REPORT"
            self.addParameter(parameter, createOutput=not is_report)
            if is_report:  # the Results Viewer shows only this title, so it must name the algorithm
                self.addOutput(QgsProcessingOutputHtml("REPORT", self.title))
        for value in self.values():
            self.addOutput(value)

    def checkParameterValues(self, parameters: dict[str, Any], context: QgsProcessingContext) -> tuple[bool, str]:
        inputs = Inputs(self, parameters, context)
        acceptable, message = super().checkParameterValues(inputs.parameters, context)
        try:
            if not acceptable:
                inputs.explain_refusal()
                return False, without_secrets(message)
            self.check(inputs)
        except ThematicaError as error:
            return False, _as_plain_text(str(error))
        return True, ""

    def validateInputCrs(self, parameters: dict[str, Any], context: QgsProcessingContext) -> bool:
        """Layers may be in any CRS, so QGIS does not need to warn when they differ."""
        return True

    def processAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, host: QgsProcessingFeedback | None
    ) -> dict[str, Any]:
        earlier_layers = context.layersToLoadOnCompletion()
        try:
            with running(_feedback_to(host or QgsProcessingFeedback())) as feedback:
                inputs = Inputs(self, parameters, context, feedback)
                self.check(inputs)
                results = Results(self, parameters, context, inputs)
                with results.together():
                    self.execute(inputs, results, feedback)
                return {name: _json_safe(value) for name, value in results.values.items()}
        except ThematicaError as error:
            message = str(error)
        except MemoryError:
            message = tr("There is not enough memory. Close other programs, or use fewer bands or training pixels.")
        # Otherwise QGIS loads an older file with the output's name, or hides the message behind its own errors.
        context.setLayersToLoadOnCompletion(earlier_layers)
        # This is outside the `except` blocks, so that QGIS does not print a chain of exceptions.
        raise QgsProcessingException(message)


def _as_plain_text(message: str) -> str:
    """Qt's message box reads a message as HTML if its first line looks like it."""
    return f"{tr('Check the inputs.')}\n{message}" if "<" in message or "&lt;" in message else message


def _feedback_to(host: QgsProcessingFeedback) -> Feedback:
    return Feedback(lambda fraction: host.setProgress(100 * fraction), host.pushInfo, host.pushWarning, host.isCanceled)


def _json_safe(value: Any) -> Any:
    """Qt does not accept numpy's number types, and JSON does not accept NaN."""
    value = value.item() if hasattr(value, "dtype") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
