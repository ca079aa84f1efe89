import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsProcessingException, QgsProject
from support.files import band_names, read, write_raster
from support.scenes import shared, small_pixels, small_training

from thematica import core

NAMES = ["<script>x", "$a$", "red", "nir"]


@pytest.fixture
def image(tmp_path):
    return write_raster(tmp_path / "named.tif", small_pixels(), names=NAMES)


@pytest.fixture
def outputs(tmp_path):
    return {"OUTPUT": tmp_path / "out.tif", "REPORT": tmp_path / "report.html"}


def loaded_renderer():
    (layer,) = QgsProject.instance().mapLayers().values()
    return layer.renderer()


def test_principal_components(run, image, outputs, tmp_path):
    run("principalcomponents", load=True, INPUT=image, COUNT=3, MATRIX=1, MODEL=tmp_path / "m.npz", **outputs)
    eigenvalues = np.linalg.eigvalsh(np.corrcoef(small_pixels().reshape(4, -1)))[::-1]
    assert np.allclose(read(outputs["OUTPUT"]).var(axis=(1, 2), ddof=1), eigenvalues[:3], rtol=1e-5)
    report = outputs["REPORT"].read_text()
    assert f"{eigenvalues[:3].sum() / 4:.2%}" in report
    assert "&lt;script&gt;x" in report
    assert "<script>" not in report
    assert core.load_model(tmp_path / "m.npz").method.matrix == "correlation"
    stretch = loaded_renderer().redContrastEnhancement()
    assert read(outputs["OUTPUT"])[0].min() < stretch.minimumValue() < 0


@pytest.mark.parametrize("key", ["principalcomponents", "fishertransform", "spectralindices", "localstatistics"])
def test_compression_is_on_by_default_and_changes_no_value(run, image, tmp_path, key):
    training = {"TRAINING": small_training(tmp_path / "t.gpkg"), "CLASS_FIELD": "class"} if "fisher" in key else {}
    paths = [str(tmp_path / "packed.tif"), str(tmp_path / "plain.tif")]
    run(key, INPUT=image, **training, OUTPUT=paths[0])
    run(key, INPUT=image, **training, COMPRESS=False, OUTPUT=paths[1])
    assert [gdal.Open(path).GetMetadataItem("COMPRESSION", "IMAGE_STRUCTURE") for path in paths] == ["DEFLATE", None]
    assert np.array_equal(*map(read, paths))


def test_a_percentage_of_variance(run, image, outputs):
    run("principalcomponents", INPUT=image, VARIANCE=10, BANDS=[3, 4], OUTPUT=outputs["OUTPUT"])
    assert band_names(outputs["OUTPUT"]) == ["PC1"]


@pytest.mark.parametrize(("labels", "names"), [(("a", "_b", "<i>"), ["CD1", "CD2"]), (("a", "a", "b"), ["CD1"])])
def test_fisher_transform(run, image, outputs, tmp_path, labels, names):
    training = small_training(tmp_path / "t.gpkg", labels)
    run("fishertransform", INPUT=image, TRAINING=training, CLASS_FIELD="class", **outputs)
    assert band_names(outputs["OUTPUT"]) == names
    assert "Class means" in outputs["REPORT"].read_text()


@pytest.mark.parametrize("algorithm", ["principalcomponents", "fishertransform"])
def test_a_saved_transform_gives_another_image_the_same_components(run, image, scene, outputs, tmp_path, algorithm):
    first, model = tmp_path / "first.tif", tmp_path / "m.npz"
    training = scene.parameters if algorithm == "fishertransform" else {}
    run(algorithm, **{**training, "INPUT": image}, OUTPUT=first, MODEL=model)
    stored = small_pixels()[::-1, :20] * 2 + 100  # a part, in other units and another order of bands
    other = write_raster(tmp_path / "other.tif", stored, names=NAMES[::-1], units=(0.5, -50))
    run("applymodel", load=True, INPUT=other, MODEL=model, **outputs)
    assert np.allclose(read(outputs["OUTPUT"]), read(first)[:, :20])
    assert loaded_renderer().type() in ("multibandcolor", "singlebandgray")
    assert "Loadings" in outputs["REPORT"].read_text()
    with pytest.raises(QgsProcessingException):
        run("applymodel", INPUT=other, MODEL=model, OUTPUT=first, CONFIDENCE=tmp_path / "c.tif")


def test_ndvi_needs_only_the_image(run, image, outputs):
    run("spectralindices", load=True, INPUT=image, RED=-1, **outputs)
    red, nir = small_pixels()[2:].astype(float)
    ndvi = (nir - red) / (nir + red)
    assert np.allclose(read(outputs["OUTPUT"]), ndvi)
    assert f"{ndvi.mean():.5g}"[:6] in outputs["REPORT"].read_text()
    assert ndvi.min() < loaded_renderer().contrastEnhancement().minimumValue() < ndvi.mean()


def test_indices_by_hand(run, image, outputs):
    settings = {"INDICES": [1, 3], "BLUE": 1, "GREEN": 2, "SCALE": 1e-4, "RATIOS": [4, 3], "DIFFERENCES": "2,1"}
    run("spectralindices", INPUT=image, APPEND=True, **settings, **outputs)
    assert band_names(outputs["OUTPUT"]) == [*NAMES, "EVI", "NDWI", "nir / red", "ND($a$, <script>x)"]
    blue, _, red, nir = small_pixels() / 1e4
    assert np.allclose(read(outputs["OUTPUT"])[4], 2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 1))
    assert "<script>" not in outputs["REPORT"].read_text()


def test_local_statistics_feed_a_classifier(run, scene, outputs, tmp_path):
    run("localstatistics", INPUT=scene.image, RADIUS=1, BANDS=[4], APPEND=True, **outputs)
    assert read(outputs["OUTPUT"])[5, 1, 1] == pytest.approx(small_pixels()[3, :3, :3].std())
    run("maximumlikelihood", **{**scene.parameters, "INPUT": outputs["OUTPUT"]}, OUTPUT=tmp_path / "map.tif")
    assert np.mean(read(tmp_path / "map.tif") == np.repeat([1, 2, 3], 30)) > 0.95


@pytest.mark.parametrize(
    ("algorithm", "settings", "message"),
    [
        ("principalcomponents", {"COUNT": 2, "VARIANCE": 90}, "Keep one"),
        ("spectralindices", {"INDICES": [2]}, "SAVI needs reflectance"),
        ("spectralindices", {"RATIOS": ["4", "red"]}, "two band numbers"),
        ("localstatistics", {"BANDS": [9]}, "no band 9"),
    ],
)
def test_mistakes_are_explained(run, image, outputs, algorithm, settings, message):
    with pytest.raises(QgsProcessingException, match=message):
        run(algorithm, INPUT=image, **settings, **outputs)


def drawn(layer):
    """The layer's red, green and blue as QGIS renders them."""
    block = layer.renderer().block(1, layer.extent(), layer.width(), layer.height())
    return np.frombuffer(bytes(block.data()), np.uint8).reshape(-1, 4)[:, 2::-1].T


@pytest.mark.parametrize("suffix", ["vrt", "tif"])
@pytest.mark.parametrize(
    ("pattern", "product", "expected"),
    [
        ("LC08_L2SP_008059_20191201_20200825_02_T1_SR_B{}", 1, [4, 3, 2]),
        ("LE07_L2SP_008059_20011201_20200825_02_T1_SR_B{}", 1, [3, 2, 1]),
        ("LT52240631988227CUB02_B{}", 0, [3, 2, 1]),
        ("T21MXT_20230101T140051_B0{}", 2, [4, 3, 2]),
        ("lsat7_2000_{}0", 0, [3, 2, 1]),
    ],
)
def test_a_stack_opens_in_true_colour(run, tmp_path, suffix, pattern, product, expected):
    counts = small_pixels()[[0, 1, 2, 3, 0]] + 8000
    files = [write_raster(tmp_path / f"{pattern.format(at)}.tif", plane) for at, plane in enumerate(counts, 1)]
    run("stackbands", load=True, INPUT=files, PRODUCT=product, OUTPUT=tmp_path / f"stack.{suffix}")
    (layer,) = QgsProject.instance().mapLayers().values()
    assert layer.renderer().usesBands() == expected
    for shown, band in zip(drawn(layer), expected):
        assert np.corrcoef(shown, counts[band - 1].ravel())[0, 1] > 0.98
        assert (shown.min(), shown.max()) == (0, 255)


def test_a_masked_virtual_stack_is_styled(run, image, tmp_path):
    clouds = write_raster(tmp_path / "SCL.tif", np.resize(np.array([4, 4, 9], np.uint8), (60, 90)))
    run("stackbands", load=True, INPUT=[image], CLOUDS=clouds, OUTPUT=tmp_path / "stack.vrt")
    (layer,) = QgsProject.instance().mapLayers().values()
    shown = drawn(layer).reshape(3, 60, 90)
    assert not shown[:, :, 2::3].any()
    assert shown[:, :, ::3].mean() > 50


def test_modis_files_stack_and_give_savi(run, tmp_path):
    files = [str(shared("cases", "modis_scale_10000", f"{name}.tif")) for name in ("blue", "red", "nir")]
    run("stackbands", load=True, INPUT=files, OUTPUT=tmp_path / "stack.vrt")
    run("spectralindices", load=True, INPUT=tmp_path / "stack.vrt", INDICES=[2], OUTPUT=tmp_path / "savi.tif")
    assert read(tmp_path / "savi.tif")[0, -1] == pytest.approx(-0.0789, abs=1e-4)
