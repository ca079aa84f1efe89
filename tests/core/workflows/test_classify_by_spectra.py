"""Spectral angle and correlation against a table of spectra, and on spectra that have no shape."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from support.files import read, write_raster, write_vector
from support.scenes import small_pixels

from thematica import core
from thematica.core.estimators.spectral import MAX_SPECTRA, Correlation, SpectralAngle
from thematica.core.workflows.classify import classify_by_spectra

BANDS = ("B02", "B03", "B04", "B08")
NAMES = ["water", "crop", "forest", "crop"]
SPECTRA = np.array([[85, 95, 80, 220.5], [90, 110, 100, 250], [80, 100, 85, 270], [100, 100, 110, 240]])
ROWS = "water,85,95,80,220.5\ncrop,90,110,100,250\nforest,80,100,85,270\ncrop,100,100,110,240\n"
HEADER = "class,B02,B03,B04,B08\n"
SEMICOLONS = (HEADER + ROWS).replace(",", ";").replace(".", ",")


def expected_map(metric="cosine", bands=slice(None)):
    distances = cdist(SPECTRA[:, bands], small_pixels()[bands].reshape(-1, 5400).T, metric)
    return np.array([3, 1, 2, 1])[distances.argmin(axis=0)].reshape(60, 90)


@pytest.fixture
def mapped(tmp_path, log):
    image = write_raster(tmp_path / "image.tif", small_pixels(), names=BANDS)

    def run(text, *arguments, **options):
        (tmp_path / "spectra.csv").write_bytes(text.encode())
        classify_by_spectra(image, tmp_path / "spectra.csv", tmp_path / "map.tif", *arguments, feedback=log, **options)
        return read(tmp_path / "map.tif")

    return run


@pytest.mark.parametrize(("method", "metric"), [("spectralangle", "cosine"), ("correlation", "correlation")])
def test_several_spectra_a_class_in_other_units(method, metric, mapped, tmp_path):
    model, scores = tmp_path / "model.npz", tmp_path / "distances.tif"
    assert np.array_equal(mapped(HEADER + ROWS, method), expected_map(metric))
    assert np.array_equal(mapped(HEADER + ROWS, method, model=model, scores=scores), expected_map(metric))
    crop = cdist(SPECTRA[[1, 3]], small_pixels().reshape(4, -1).T, metric).min(axis=0)
    assert np.allclose(read(scores)[0].ravel(), np.arccos(1 - crop) if metric == "cosine" else crop, atol=1e-7)
    core.apply_model(tmp_path / "image.tif", model, tmp_path / "again.tif")
    assert np.array_equal(read(tmp_path / "again.tif"), expected_map(metric))


def rearranged(header, order):
    return header + "\n" + "".join(",".join(order(line.split(","))) + "\n" for line in ROWS.splitlines())


@pytest.mark.parametrize(
    "text",
    [
        SEMICOLONS,
        "\ufeff" + SEMICOLONS.upper().replace("\n", "\r\n;;;;\r\n\r\n"),
        (HEADER + ROWS).replace(",", "\t"),
        (HEADER + ROWS).replace(",", " , "),
        "Class,490,560,665,842\n" + ROWS,
        "material,b1,b2,b3,b4\n" + ROWS,
        rearranged("b8,b4,b3,b2,Name", lambda cells: cells[::-1]),
        rearranged("id,cover,remark,blue,green,red,nir", lambda cells: ["7", cells[0], "in May", *cells[1:]]),
        rearranged("class,B01,B02,B03,B04,B08", lambda cells: [cells[0], "-1", *cells[1:]]),
    ],
)
def test_tables_as_people_save_them(text, mapped):
    assert np.array_equal(mapped(text), expected_map())


@pytest.mark.parametrize("header", [HEADER, "class,blue,green,red,nir\n", "class,b1,b2,b3,b4\n"])
def test_chosen_bands_take_their_own_columns(header, mapped):
    assert np.array_equal(mapped(header + ROWS, bands=[4, 1, 2]), expected_map(bands=[3, 0, 1]))


def test_a_geopackage_with_class_codes(tmp_path, scene):
    columns = {f"band_{number}": values for number, values in enumerate(SPECTRA.T, 1)}
    table = write_vector(tmp_path / "library.gpkg", [None] * 4, **columns, code=[30, 10, 20, 10])
    classify_by_spectra(scene.image, table, tmp_path / "map.tif", class_field="CODE")
    assert np.array_equal(read(tmp_path / "map.tif"), 10 * expected_map())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (rearranged("class,a,b,c", lambda cells: cells[:-1]), "3 columns of values .*'c'.* gives 4 bands .*'B08'"),
        (HEADER.replace("B08", "B05") + ROWS, "'B05'.*'B08'"),
        (HEADER + ROWS.replace("270", "-270"), r"'B08' of 'forest' \(row 3\) is -270"),
        (HEADER + ROWS.replace("270", "n/a"), r"'B08' of 'forest' \(row 3\) is 'n/a'"),
        (HEADER + ROWS.replace("270", "inf"), r"'B08' of 'forest' \(row 3\) is 'inf'"),
        (HEADER + ROWS.replace(",270", ""), r"'B08' of 'forest' \(row 3\) is ''"),
        (HEADER + ROWS.replace("270", '"1,270"'), "'1,270', in which the separator could mark thousands"),
        (SEMICOLONS.replace("270", "1.270"), "'1.270', in which the separator could mark thousands"),
        (HEADER + ROWS.replace("forest", ""), "Row 3 of 'spectra.csv' has no class"),
        (HEADER + "crop,1,2,3,4\ncrop,4,3,2,1\n", "at least two classes"),
        (HEADER + ROWS + "Total,355,405,375,980.5\n", "Row 5 of 'spectra.csv' is called 'Total'"),
        (HEADER + "Subtotal,190,210,210,490\n" + ROWS, "Row 1 of 'spectra.csv' is called 'Subtotal'"),
        (HEADER + ROWS + "Gesamt,355,405,375,980.5\n", "'Gesamt', is the sum of the rows above"),
        (HEADER + ROWS + "Average,89,101,94,245\n", "'Average', is the mean of the rows above"),
        (HEADER, "has no spectra"),
        (ROWS, "could be a header or a spectrum"),
    ],
)
def test_a_bad_table_names_the_entry_and_writes_nothing(text, message, mapped, tmp_path):
    with pytest.raises(core.InputError, match=message):
        mapped(text)
    assert not (tmp_path / "map.tif").exists()


def test_a_class_may_be_called_average_or_be_a_mixture(mapped):
    assert np.array_equal(mapped((HEADER + ROWS).replace("crop", "burn total")), expected_map())
    assert set(np.unique(mapped(HEADER + "a,100,100,100,300\nb,100,100,100,100\nc,100,100,100,200\n"))) <= {1, 2, 3}
    assert np.array_equal(mapped((HEADER + ROWS).replace("crop", "average")), expected_map())
    assert set(np.unique(mapped(HEADER + "mixed,89,101,94,245\n" + ROWS))) == {1, 2, 3, 4}


def test_wrong_use_is_explained(mapped, tmp_path):
    with pytest.raises(core.InputError, match="no column 'cover'"):
        mapped(HEADER + ROWS, class_field="cover")
    with pytest.raises(core.InputError, match="cannot learn from spectra alone"):
        mapped(HEADER + ROWS, "fisher")
    with pytest.raises(core.InputError, match="at least 3 bands"):
        mapped(HEADER + ROWS, "correlation", bands=[1, 2])
    with pytest.raises(core.OutputError, match="input"):
        mapped(HEADER + ROWS, report=tmp_path / "spectra.csv")
    with pytest.raises(core.LimitError, match="10,001 spectra"):
        SpectralAngle().fit_spectra(np.ones((MAX_SPECTRA + 1, 2)), np.arange(MAX_SPECTRA + 1) % 2)


def test_negative_spectra_suit_a_negative_image(tmp_path):
    image = write_raster(tmp_path / "decibels.tif", np.array([[[-20.0, -5]], [[-5, -20]]]))
    (tmp_path / "spectra.csv").write_text("class,vv,vh\n1,-4,-1\n2,-1,-4\n")
    classify_by_spectra(image, tmp_path / "spectra.csv", tmp_path / "map.tif")
    assert read(tmp_path / "map.tif").tolist() == [[1, 2]]


@pytest.mark.parametrize(("method", "level", "word"), [("spectralangle", 0, "zero"), ("correlation", 0.1, "flat")])
@pytest.mark.parametrize("with_scores", [False, True])
def test_a_pixel_without_a_shape_is_unclassified(method, level, word, with_scores, scene, tmp_path, log):
    pixels = small_pixels().astype(float)
    pixels[:, 0, :5] = level
    outputs = {name: tmp_path / f"{name}.tif" for name in ("scores", "confidence") if with_scores}
    image = core.Raster(write_raster(tmp_path / "dark.tif", pixels), zero_fill=False)
    core.classify(image, *scene.arguments[1:], tmp_path / "map.tif", method, feedback=log, **outputs)
    assert np.flatnonzero(read(tmp_path / "map.tif") == 0).tolist() == [0, 1, 2, 3, 4]
    assert all(np.isfinite(read(path)).all() for path in outputs.values())
    assert f"a {word} spectrum" in log.warned[0]


def test_a_class_without_a_shape_is_named_and_never_assigned():
    with pytest.warns(core.ThematicaWarning, match="'grey' is flat"):
        classifier = Correlation().fit([[1, 2, 3], [5, 5, 5], [1, 2, 4]], ["a", "grey", "z"])
    assert classifier.predict([[3, 2, 1], [2, 4, 6], [7, 7, 7]]).tolist() == ["z", "a", ""]
    assert classifier.predict_scores([[2, 4, 6]])[0, :2] == pytest.approx([0, 2])


def test_a_large_library():
    random = np.random.default_rng(0)
    spectra, labels, values = random.random((700, 9)), random.integers(1, 6, 700), random.random((3000, 9))
    angles = np.arccos(1 - cdist(spectra, values, "cosine"))
    expected = np.where(angles.min(axis=0) <= 0.25, labels[angles.argmin(axis=0)], 0)
    assert np.array_equal(SpectralAngle(0.25).fit_spectra(spectra, labels).predict(values), expected)
