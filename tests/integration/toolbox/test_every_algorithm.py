"""What must hold for every algorithm, through Processing."""

import copy
import shutil
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsProcessingException, QgsProject, QgsRasterLayer, QgsRasterRange, QgsVectorLayer
from support.files import snapshot, write_raster
from support.qgis_host import Log
from support.recipes import ALGORITHMS, Workbench, assert_same, contents, definition, outputs
from support.scenes import small_pixels

EVERY = pytest.mark.parametrize("key", ALGORITHMS)
HOLE = np.s_[2, 26:29, 10:70]
TURNED = (500_000.0, 8.0, 6.0, 5_000_000.0, 6.0, -8.0)


@pytest.fixture(scope="module")
def holed(qgis_app, tmp_path_factory):
    pixels = small_pixels()
    pixels[HOLE] = 0
    return Workbench(tmp_path_factory.mktemp("holed"), pixels=pixels)


@pytest.fixture(scope="module")
def awkward(holed, tmp_path_factory):
    """The same data as `holed`, in awkward files under an awkward path."""
    folder, bench = tmp_path_factory.mktemp("awkward") / 'it\'s "my" данные', copy.copy(holed)
    folder.mkdir()
    pixels = small_pixels().astype(np.float32)
    pixels[HOLE] = -9.2e18
    pixels[2, 26, 10:30], pixels[2, 27, 10:30] = np.nan, np.inf
    storage = ["INTERLEAVE=BAND", "COMPRESS=LZW", "TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=16"]
    bench.image = write_raster(folder / "image.tif", pixels, nodata=-9.2e18, options=storage)
    for name in ("training", "reference"):
        setattr(bench, name, str(folder / f"{name}.shp"))
        padded = f"SELECT geom, ' ' || class || ' ' AS class FROM {name}"
        gdal.VectorTranslate(
            getattr(bench, name), getattr(holed, name), dstSRS="EPSG:4326", dim="XYZ", SQLStatement=padded
        )
    for name in ("map", "other", "scores"):
        setattr(bench, name, str(folder / f"{name}.vrt"))
        gdal.Translate(getattr(bench, name), getattr(holed, name))
    for name in ("map", "other"):  # which says where the map was trained
        gdal.Open(getattr(bench, name)).SetMetadata(
            gdal.Open(getattr(holed, name)).GetMetadata("THEMATICA"), "THEMATICA"
        )
    return bench


def comparable(key, results):
    """Without what rightly differs: feature ids, the spelling of copied features, and how nodata is stored."""
    found = contents(results)
    for name, value in found.items():
        if isinstance(value, list):
            found[name] = [{k: v for k, v in row.items() if "feature" not in k and k != "src_id"} for row in value]
            found[name] = len(value) if key == "splitsamples" else found[name]
            if key == "classifyobjects":  # it copies the user's geometry and fields
                found[name] = [{k: v for k, v in row.items() if k not in ("wkt", "class")} for row in found[name]]
        elif key in ("stackbands", "exhaustivesearch", "maxmindistance", "sequentialsearch") and name == "OUTPUT":
            found[name] = np.where(np.isfinite(value) & (value > 0), value, 0)
    return found


@EVERY
def test_awkward_files_and_hosts_give_the_same_result(key, run, holed, awkward, tmp_path):
    expected = run(key, **holed.inputs(key), **outputs(key, tmp_path / "clean"))
    gdal.DontUseExceptions()
    try:
        with np.errstate(all="raise"):
            found = run(key, **awkward.inputs(key), **outputs(key, tmp_path / "o'dd путь"))
    finally:
        gdal.UseExceptions()
    assert_same(comparable(key, found), comparable(key, expected))


@EVERY
def test_nodata_in_the_layers_properties_on_a_rotated_grid(key, run, holed, tmp_path):
    pixels = small_pixels()
    pixels[HOLE] = 0
    bench = Workbench(tmp_path, pixels=pixels, transform=TURNED)
    bench.image = QgsRasterLayer(write_raster(tmp_path / "undeclared.tif", pixels, TURNED))
    bench.image.dataProvider().setUserNoDataValue(3, [QgsRasterRange(0, 0)])
    found, expected = (
        run(key, **each.inputs(key), **outputs(key, tmp_path / name)) for name, each in (("a", bench), ("b", holed))
    )
    rasters = [
        name for name, value in expected.items() if str(value).endswith(".tif") or isinstance(value, (int, float))
    ]
    assert_same(*(comparable(key, {name: each[name] for name in rasters}) for each in (found, expected)))
    assert set(found) == set(expected)


@pytest.fixture(scope="module", params=["constant band", "tiny class", "far from zero", "one band"])
def degenerate(request, qgis_app, tmp_path_factory):
    pixels = small_pixels().astype(np.float64)
    if request.param == "constant band":
        pixels[1], pixels[2] = 7, pixels[0]
    elif request.param == "tiny class":  # two identical pixels
        pixels[:, :, 60:] = 0
        pixels[:, 5, 64:66] = 500
    elif request.param == "far from zero":
        pixels = pixels * 1e-3 + 1e6
    else:
        pixels = pixels[3:]
    return request.param, Workbench(tmp_path_factory.mktemp("degenerate"), pixels=pixels)


@EVERY
def test_degenerate_data_gets_a_result_or_a_reason(key, run, degenerate, tmp_path):
    kind, bench = degenerate
    try:
        results = run(key, **bench.inputs(key), **outputs(key, tmp_path))
    except QgsProcessingException as error:
        assert "Traceback" not in str(error)
        assert kind == "one band", error
        return
    for name, value in contents(results).items():
        assert not isinstance(value, np.ndarray) or not np.isinf(value).any(), name
    if definition(key).groupId() == "classify" and kind != "one band":
        assert {1, 2} <= set(np.unique(contents(results)["OUTPUT"]))


class Cancelling(Log):
    def __init__(self, percent):
        super().__init__()
        self.seen = []
        self.progressChanged.connect(lambda now: (self.seen.append(now), now >= percent and self.cancel()))


@EVERY
def test_cancelling_leaves_the_earlier_files(key, run, clean_bench, tmp_path):
    files = outputs(key, tmp_path, report=True)
    earlier = list(files.values())
    if key == "importproducts":  # it names the files in its folder
        files["OUTPUT"], earlier = str(tmp_path), [tmp_path / f"{Path(clean_bench.product).stem}.tif"]
    for path in earlier:
        Path(path).write_text("earlier")
    before = snapshot(tmp_path)
    for percent in (0.01, 50, 100):
        feedback = Cancelling(percent)
        with pytest.raises(QgsProcessingException, match="Cancelled"):
            run(key, feedback=feedback, **clean_bench.inputs(key), **files)
        assert snapshot(tmp_path) == before
    assert feedback.seen == sorted(feedback.seen)


@EVERY
def test_bad_files_are_refused_and_nothing_is_lost(key, run, clean_bench, tmp_path):
    bench, files = copy.copy(clean_bench), outputs(key, tmp_path / "out")
    for name in ("image", "map", "scores", "training", "product"):
        setattr(bench, name, shutil.copy(getattr(bench, name), tmp_path))
    name, first = next(iter(bench.inputs(key).items()))
    source, before = Path(first[0] if isinstance(first, list) else first), snapshot(tmp_path)
    output = next((each for each, path in files.items() if path.endswith(source.suffix)), next(iter(files)))
    with pytest.raises(QgsProcessingException, match="is a file" if key == "importproducts" else "also an input"):
        run(key, **bench.inputs(key), **{**files, output: str(source)})
    assert source.read_bytes() == before[source.name]
    if source.suffix == ".tar":
        source.write_bytes(before[source.name][: -len(before[source.name]) // 3])
        with pytest.raises(QgsProcessingException, match=r"incomplete or damaged|has no file for|^Cannot read"):
            run(key, **bench.inputs(key), **files)
    elif name != "TRAINING":
        gdal.Translate(str(tmp_path / "whole.tif"), str(source), creationOptions=["BLOCKYSIZE=4"])
        source.write_bytes((whole := (tmp_path / "whole.tif").read_bytes())[: -len(whole) // 3])
        with pytest.raises(QgsProcessingException, match=r"^Cannot read"):
            run(key, **bench.inputs(key), **files)
    assert not list((tmp_path / "out").glob("*"))


@EVERY
def test_temporary_outputs_load_with_a_name_and_a_style(key, run, clean_bench, tmp_path):
    wanted = dict.fromkeys(outputs(key, tmp_path), "TEMPORARY_OUTPUT")
    run(key, load=True, **clean_bench.inputs(key), **wanted)
    loaded = {layer.name(): layer for layer in QgsProject.instance().mapLayers().values()}
    destinations = definition(key).destinationParameterDefinitions()
    layers = [each for each in destinations if each.type() not in ("fileDestination", "folderDestination")]
    assert set(loaded) == {each.description() for each in layers if each.name() in wanted}
    assert all(layer.isValid() for layer in loaded.values())
    if "Map" in loaded:
        assert 2 <= len(loaded["Map"].renderer().classes()) <= 4
    for layer in loaded.values():
        if isinstance(layer, QgsVectorLayer) and layer.isSpatial() and layer.featureCount():
            # Points to be labelled must not give the map's class away, and segments have no class.
            has_classes = key not in ("samplingdesign", "segment")
            assert (layer.renderer().type() == "categorizedSymbol") == has_classes, layer.name()
