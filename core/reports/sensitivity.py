"""The report on how accuracy depends on the amount of training data."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..data.tables import Table
from ..runtime.errors import counted, listed
from ..runtime.feedback import Feedback
from ..training.advice import MIN_SPREAD_RATIO
from ..training.sensitivity import Curve, spread
from ..training.signatures import MIN_REFERENCE_PIXELS
from .charts import ACCENT, AMBER, GREY, RED, Chart, class_key
from .document import Bullets, Figures, Heading, Part, Report, TableView, Text
from .signatures import MAX_CLASSES, comparison_charts

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MIN_USEFUL_GAIN = 0.01
MAX_SHIFT = 0.5
COLUMNS = (
    *("Size", "Pixels", "Overall accuracy", "SD", "Minimum", "Maximum", "Kappa", "SD"),
    *("Shift of the mean", "Ratio of SDs", "Mean class accuracy"),
)
TABLE_CAPTION = (
    "SD is the standard deviation over the repeats. The shift and the ratio compare the training pixels with the "
    "validation pixels, as in the charts below."
)


class Sources(NamedTuple):
    """Where the samples of the experiment came from."""

    training: str
    is_raster: bool
    reference: str | None


def sensitivity_report(curve: Curve, sources: Sources, feedback: Feedback) -> Report:
    means, best = curve.accuracies.mean(axis=1), curve.best
    figures = [
        ("Recommended size", f"{_size(curve, best)} ({counted(curve.pixels[best].sum(), 'pixel')})"),
        ("Accuracy at that size", f"{means[best]:.1%}"),
        ("Highest accuracy", f"{means[curve.peak]:.1%} at size {_size(curve, curve.peak)}"),
        ("Validation pixels", f"{curve.validation_count:,}"),
    ]
    rows = [[_size(curve, size), *row[1:]] for size, row in enumerate(curve.table().rows)]
    caption = f"Class means at the size {_size(curve, best)}. The shading is one standard deviation on either side."
    parts: list[Part] = [
        Figures(figures),
        Heading("What to do"),
        Bullets(_advice(curve, sources), numbered=True),
        Heading("Accuracy by sample size"),
        Text(sensitivity_summary(curve)),
        _accuracy_chart(curve),
        TableView(Table(COLUMNS, rows), TABLE_CAPTION, ["", "", *[".2%"] * 4, ".3f", ".3f", ".2f", ".2f", ".2%"]),
        Text(_method(curve, sources)),
        Heading("Training and validation pixels compared"),
        _statistics_chart(curve),
        *comparison_charts(curve.training(best), curve.validation, curve.population.pool, caption),
    ]
    subtitle = f"Samples from: {sources.training}. Classifier: {curve.classifier_title}."
    return Report("Sensitivity to the sample size", subtitle, parts, feedback)


def sensitivity_summary(curve: Curve) -> str:
    means, peak, best = curve.accuracies.mean(axis=1), curve.peak, curve.best
    text = f"The highest accuracy is {means[peak]:.1%}, with a sample of {_size(curve, peak)} of each class."
    if best == peak:
        text += " No smaller sample is within one standard deviation of that."
    else:
        text += (
            f" The smallest sample within one standard deviation of that is {_size(curve, best)}, with an accuracy of "
            f"{means[best]:.1%}."
        )
    return f"{text} At this size, the mean class accuracy is {curve.mean_class_accuracies[best].mean():.1%}."


def _size(curve: Curve, position: int) -> str:
    return f"{100 * curve.fractions[position]:g}%"


def _method(curve: Curve, sources: Sources) -> str:
    if sources.reference:
        validation = f"'{sources.reference}', whose pixels were never used for training."
    elif sources.is_raster:
        validation = "held-out pixels of the raster. It shows agreement with that map, and not accuracy on the ground."
    else:
        validation = (
            "held-out groups, so it describes the training areas and not the map. The sizes are shares of the "
            "remaining groups."
        )
    return (
        f"At each size, the classifier was trained on {counted(len(curve.trials[0]), 'random sample')}, with at least "
        f"{counted(curve.minimum, 'pixel')} per class where available. Accuracy was measured on {validation} The "
        "standard deviation shows only the variation between training samples. These validation pixels were used to "
        "select the size, so assess the final map on different data."
    )


def _advice(curve: Curve, sources: Sources) -> list[str]:
    means, spreads = curve.accuracies.mean(axis=1), np.nan_to_num(spread(curve.accuracies))
    last, peak, best = len(means) - 1, curve.peak, curve.best
    advice = [f"Train on {_size(curve, best)} of each class, which is {counted(curve.pixels[best].sum(), 'pixel')}."]
    if last and best == last and means[last] - means[last // 2] > MIN_USEFUL_GAIN:
        more = "Try larger sizes" if sources.is_raster else "Draw more training areas"
        advice = [f"{more}. Accuracy is still increasing at {_size(curve, last)}, the largest size that was tested."]
    elif means[peak] - means[last] > max(np.hypot(spreads[peak], spreads[last]), MIN_USEFUL_GAIN / 2):
        advice.append(
            f"Do not use a larger sample. At {_size(curve, last)}, accuracy is {100 * (means[peak] - means[last]):.1f} "
            "percentage points below its highest value. Larger samples can include more mislabelled and mixed pixels, "
            "which 'Purify samples' removes."
        )
    elif last:
        advice.append(
            "More pixels from the same source will improve the map very little. Try another classifier, bands from "
            "another date, texture bands, or training areas in new places. 'Suggest samples' finds such places."
        )
    names = np.array(curve.population.pool.legend.names)
    different = (curve.shifts()[last] > MAX_SHIFT) | (curve.spread_ratios()[last] < MIN_SPREAD_RATIO)
    if different.any():
        advice.append(
            f"Even at {_size(curve, last)}, the training pixels of {listed(names[different].tolist())} differ from the "
            "validation pixels in their mean or standard deviation. A larger sample cannot solve this. Draw more "
            "typical and more varied training areas."
        )
    return advice


def _size_axis(axes: Axes, curve: Curve) -> np.ndarray:
    sizes = 100 * np.array(curve.fractions)
    axes.set(xscale="log", xlabel="Sample size (% of each class)")
    axes.minorticks_off()
    ticks = [tick for tick in np.outer(10.0 ** np.arange(-6, 3), (1, 2, 5)).ravel() if sizes[0] <= tick <= sizes[-1]]
    axes.set_xticks(ticks or sizes)
    axes.set_xticklabels([f"{tick:g}" for tick in ticks or sizes])
    axes.grid(axis="y")
    return sizes


def _accuracy_chart(curve: Curve) -> Chart:
    def draw(figure: Figure) -> None:
        panels = figure.subplots(1, 2)
        measures = {"Overall accuracy (%)": 100 * curve.accuracies, "Kappa": curve.kappas}
        for axes, (label, figures) in zip(panels, measures.items()):
            sizes, means, spreads = _size_axis(axes, curve), figures.mean(axis=1), spread(figures)
            axes.plot(np.repeat(sizes, figures.shape[1]), figures.ravel(), ".", color=GREY, ms=3)
            axes.fill_between(sizes, means - spreads, means + spreads, color=ACCENT, alpha=0.18, lw=0)
            axes.plot(sizes, means, "o-", color=ACCENT, ms=4)
            axes.axvline(sizes[curve.best], color=AMBER, lw=3, zorder=0, label="Recommended size")
            axes.axvline(sizes[curve.peak], color=RED, ls="--", lw=1, zorder=1, label="Highest accuracy")
            axes.set_ylabel(label)
        panels[1].legend(loc="upper left", bbox_to_anchor=(1, 1))

    caption = "Each grey dot is one sample. The line is the mean, and the shading is one standard deviation."
    return Chart(draw, caption, (9, 3.4))


def _statistics_chart(curve: Curve) -> Chart:
    legend = curve.population.pool.legend
    panels = (
        (curve.shifts(), 0, "Shift of the mean (standard deviations)"),
        (curve.spread_ratios(), 1, "Ratio of standard deviations"),
    )

    def draw(figure: Figure) -> None:
        for axes, (figures, ideal, label) in zip(figure.subplots(1, 2), panels):
            sizes = _size_axis(axes, curve)
            axes.axhline(ideal, color=GREY, lw=1)
            for column, colour in zip(figures.T[:MAX_CLASSES], legend.colours):
                axes.plot(sizes, column, "o-", color=colour, ms=3)
            axes.set_ylabel(label)
        class_key(axes, legend, MAX_CLASSES)

    caption = (
        "The training pixels compared with the validation pixels, averaged over bands and repeats. A representative "
        f"sample lies on the grey line. Classes with fewer than {MIN_REFERENCE_PIXELS} validation pixels "
        "are not shown."
    )
    return Chart(draw, caption, (9, max(3.4, 0.21 * min(len(legend), MAX_CLASSES) + 0.8)))
