"""The report on how accuracy depends on the amount of training data."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..data.tables import Table
from ..runtime.errors import listed
from ..runtime.feedback import Feedback
from ..training.advice import NARROW
from ..training.sensitivity import Curve, spread
from ..training.signatures import MIN_REFERENCE
from .charts import ACCENT, Chart, class_key
from .document import Bullets, Figures, Heading, Part, Report, TableView, Text
from .signatures import MAX_CLASSES, side_by_side

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SMALL_GAIN = 0.01
SHIFTED = 0.5
COLUMNS = (
    *("Size", "Pixels", "Accuracy", "Deviation", "Minimum", "Maximum", "Kappa", "Deviation"),
    *("Shift", "Spread ratio", "Mean class accuracy"),
)


def _size(curve: Curve, position: int) -> str:
    return f"{100 * curve.fractions[position]:g}%"


def conclusion(curve: Curve) -> str:
    means, peak, best = curve.accuracies.mean(axis=1), curve.peak, curve.best
    text = f"Accuracy peaks at {means[peak]:.1%} with {_size(curve, peak)} of each class."
    if best == peak:
        text += " No smaller size is as good."
    else:
        text += f" The smallest size that is as good within the spread is {_size(curve, best)}, with {means[best]:.1%}."
    return f"{text} At that size, mean class accuracy is {curve.mean_class_accuracies[best].mean():.1%}."


def sensitivity_report(
    curve: Curve, source: str, reference: str | None, from_raster: bool, feedback: Feedback
) -> Report:
    pool, means = curve.population.pool, curve.accuracies.mean(axis=1)
    figures = [
        ("Peak", f"{means[curve.peak]:.1%} at {_size(curve, curve.peak)}"),
        ("Smallest as good", f"{means[curve.best]:.1%} at {_size(curve, curve.best)}"),
        ("Its pixels", f"{curve.pixels[curve.best].sum():,}"),
        ("Validation pixels", f"{curve.validation_count:,}"),
    ]
    rows = [[_size(curve, size), *row[1:]] for size, row in enumerate(curve.table().rows)]
    caption = f"At {_size(curve, curve.best)}: means, with one deviation on either side."
    parts: list[Part] = [
        Figures(figures),
        Heading("What to do"),
        Bullets(_advice(curve, from_raster), numbered=True),
        Heading("Accuracy by size"),
        Text(conclusion(curve)),
        _accuracy_chart(curve),
        TableView(Table(COLUMNS, rows), formats=["", "", *[".2%"] * 4, ".3f", ".3f", ".2f", ".2f", ".2%"]),
        Text(_method(curve, reference, from_raster)),
        Heading("Training against validation"),
        _statistics_chart(curve),
        *side_by_side(curve.training(curve.best), curve.validation, pool.legend.names, pool.band_names, caption),
    ]
    subtitle = f"Samples from: {source}. Classifier: {curve.classifier_title}."
    return Report("Sensitivity to the sample size", subtitle, parts, feedback)


def _method(curve: Curve, reference: str | None, from_raster: bool) -> str:
    if reference:
        scored = f"'{reference}', whose pixels never enter training"
    elif from_raster:
        scored = "held-out pixels of the raster, so this is agreement with that map and not accuracy on the ground"
    else:
        scored = "held-out groups, so this describes the training areas and not the map. Sizes are shares of the rest"
    return (
        f"Each size was drawn {len(curve.trials[0])} times, with at least {curve.minimum:,} pixels of each class that "
        f"has them, and scored on {scored}. The spread is between draws only. The sizes were compared on those same "
        "pixels, so assess the final map on others."
    )


def _advice(curve: Curve, from_raster: bool) -> list[str]:
    means, spreads = curve.accuracies.mean(axis=1), np.nan_to_num(spread(curve.accuracies))
    last, peak, best = len(means) - 1, curve.peak, curve.best
    advice = [f"Train on {_size(curve, best)} of each class: {curve.pixels[best].sum():,} pixels."]
    if last and best == last and means[last] - means[last // 2] > SMALL_GAIN:
        more = "Try larger sizes" if from_raster else "Draw more training areas"
        advice = [f"{more}: accuracy is still rising at {_size(curve, last)}, the largest size tried."]
    elif means[peak] - means[last] > max(np.hypot(spreads[peak], spreads[last]), SMALL_GAIN / 2):
        advice.append(
            f"Do not use more: accuracy falls by {100 * (means[peak] - means[last]):.1f} points from the peak to "
            f"{_size(curve, last)}. Larger samples can bring in more of the source's wrong and mixed labels, which "
            "'Purify samples' removes."
        )
    elif last:
        advice.append(
            "More pixels of the same kind will gain little. For a better map, try another classifier, another date or "
            "texture, or areas in new places, which 'Suggest samples' finds."
        )
    names = np.array(curve.population.pool.legend.names)
    unlike = (curve.shifts()[last] > SHIFTED) | (curve.spread_ratios()[last] < NARROW)
    if unlike.any():
        advice.append(
            f"Even at {_size(curve, last)}, the training pixels of {listed(names[unlike].tolist())} are unlike the "
            "validation pixels in mean or spread. No size cures that: draw more typical and more varied areas."
        )
    return advice


def _size_axis(axes: Axes, curve: Curve) -> np.ndarray:
    sizes = 100 * np.array(curve.fractions)
    axes.set(xscale="log", xlabel="Share of each class, %")
    axes.minorticks_off()
    ticks = [tick for tick in np.outer(10.0 ** np.arange(-6, 3), (1, 2, 5)).ravel() if sizes[0] <= tick <= sizes[-1]]
    axes.set_xticks(ticks or sizes)
    axes.set_xticklabels([f"{tick:g}" for tick in ticks or sizes])
    axes.grid(axis="y")
    return sizes


def _accuracy_chart(curve: Curve) -> Chart:
    def draw(figure: Figure) -> None:
        panels = figure.subplots(1, 2)
        for axes, figures, label in zip(
            panels, (100 * curve.accuracies, curve.kappas), ("Overall accuracy, %", "Kappa")
        ):
            sizes, means, spreads = _size_axis(axes, curve), figures.mean(axis=1), spread(figures)
            axes.plot(np.repeat(sizes, figures.shape[1]), figures.ravel(), ".", color="#8793a1", ms=3)
            axes.fill_between(sizes, means - spreads, means + spreads, color=ACCENT, alpha=0.18, lw=0)
            axes.plot(sizes, means, "o-", color=ACCENT, ms=4)
            axes.axvline(sizes[curve.best], color="#e0a526", lw=3, zorder=0, label="Smallest as good")
            axes.axvline(sizes[curve.peak], color="#d1392e", ls="--", lw=1, zorder=1, label="Peak")
            axes.set_ylabel(label)
        panels[1].legend(loc="upper left", bbox_to_anchor=(1, 1))

    return Chart(draw, "Each draw, the mean, and one standard deviation on either side.", (9, 3.4))


def _statistics_chart(curve: Curve) -> Chart:
    legend = curve.population.pool.legend
    panels = (
        (curve.shifts(), 0, "Shift of the mean, in deviations"),
        (curve.spread_ratios(), 1, "Ratio of deviations"),
    )

    def draw(figure: Figure) -> None:
        for axes, (figures, ideal, label) in zip(figure.subplots(1, 2), panels):
            sizes = _size_axis(axes, curve)
            axes.axhline(ideal, color="#8793a1", lw=1)
            for column, colour in zip(figures.T[:MAX_CLASSES], legend.colours):
                axes.plot(sizes, column, "o-", color=colour, ms=3)
            axes.set_ylabel(label)
        class_key(axes, legend, MAX_CLASSES)

    caption = (
        "Training against validation, averaged over bands and draws. A typical sample lies on the grey line. "
        f"Classes with under {MIN_REFERENCE} validation pixels are left out."
    )
    return Chart(draw, caption, (9, max(3.4, 0.21 * min(len(legend), MAX_CLASSES) + 0.8)))
