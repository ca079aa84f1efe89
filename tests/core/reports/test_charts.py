"""The band axis that all reports share."""

import numpy as np
import pytest

from thematica.core.reports.charts import BandAxis, band_labels

Figure = pytest.importorskip("matplotlib.figure").Figure
FigureCanvasAgg = pytest.importorskip("matplotlib.backends.backend_agg").FigureCanvasAgg
PRODUCT = "LC08_L2SP_015035_20200614_02_T1_SR"


def drawn(axis, width=7.5):
    figure = Figure(figsize=(width, 3.4), constrained_layout=True)
    axes = figure.subplots()
    axis.draw(axes)
    axis.plot(axes, np.arange(len(axis.names)), "red", np.ones(len(axis.names)))
    FigureCanvasAgg(figure).draw()
    return axes


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["Band 1", "Band 2"], ["Band 1", "Band 2"]),
        ([f"{PRODUCT}_B2", f"{PRODUCT}_B10"], ["B2", "B10"]),
        (["red surface reflectance", "near infrared surface reflectance"], ["red", "near infrared"]),
        (["red", "red"], ["1: red", "2: red"]),
        (["a" * 30 + "1", "a" * 30 + "2"], ["aaaaaaaaa…aaaaaaaaa1", "aaaaaaaaa…aaaaaaaaa2"]),
    ],
)
def test_labels_keep_what_differs_between_the_names(names, labels):
    assert band_labels(names) == labels


@pytest.mark.parametrize("count", [1, 6, 30, 224])
@pytest.mark.parametrize("width", [3, 9])
def test_labels_are_distinct_and_have_room(count, width):
    axes = drawn(BandAxis([f"{PRODUCT}_{number}_{'x' * number}" for number in range(count)]), width)
    labels = [label.get_text() for label in axes.get_xticklabels()]
    assert len(set(labels)) == len(labels) >= min(count, 5)
    ticks = axes.transData.transform([(tick, 0) for tick in axes.get_xticks()])[:, 0] / axes.figure.dpi
    assert (np.diff(ticks) > 0.18).all()


def test_a_spectrum_is_drawn_in_order_of_wavelength():
    axes = drawn(BandAxis(["nir", "red", "green"], [842, 665, 560]))
    assert axes.get_xlabel() == "Wavelength (nm)"
    assert axes.lines[0].get_xydata().tolist() == [[560, 2], [665, 1], [842, 0]]


@pytest.mark.parametrize("wavelengths", [(), (665, 0, 842), (665, 665, 842)])
def test_names_are_shown_unless_every_wavelength_is_known_and_distinct(wavelengths):
    axes = drawn(BandAxis(["a", "b", "c"], wavelengths))
    assert [label.get_text() for label in axes.get_xticklabels()] == ["a", "b", "c"]


def test_a_thermal_band_gives_a_logarithmic_axis():
    assert drawn(BandAxis(["red", "nir", "thermal"], [665, 842, 10900])).get_xscale() == "log"


def test_a_dense_spectrum_is_not_drawn_across_missing_bands():
    wavelengths = [*range(400, 1300, 10), *range(1500, 1800, 10)]
    positions = drawn(BandAxis(list(map(str, wavelengths)), wavelengths)).lines[0].get_xdata()
    assert np.flatnonzero(np.isnan(positions)).tolist() == [90]
