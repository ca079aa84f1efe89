"""Compressed images in one strip give the pixels that GDAL gives."""

import pickle
import struct
import threading
import tracemalloc
import zipfile
import zlib
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np
import pytest
from osgeo import gdal
from support.files import read, write_raster
from support.locks import open_files
from support.scenes import small_pixels

from thematica import core
from thematica.core.data.grid import Window
from thematica.core.io.raster import single_strip
from thematica.core.io.raster.engine import map_blocks
from thematica.core.io.raster.image import describe_image
from thematica.core.io.raster.reader import Reader

ONE_STRIP = ["COMPRESS=DEFLATE", "BLOCKYSIZE=100000"]
MAXIMUM = "thematica:maximumlikelihood"


@pytest.fixture
def small_limits(monkeypatch):
    for name, value in {"MIN_BYTES": 0, "CHECKPOINT_BYTES": 1, "MAX_CHECKPOINTS": 5, "READ_BYTES": 999}.items():
        monkeypatch.setattr(single_strip, name, value)
    monkeypatch.setattr(single_strip, "RECENT_BYTES_PER_CORE", 3000)


def noise(dtype, height=150):
    values = np.random.default_rng(0).normal(0, 1e4, (3, height, 37))
    return values.astype(dtype) if np.dtype(dtype).kind == "f" else values.astype(np.int64).astype(dtype)


@pytest.mark.parametrize("interleave", ["PIXEL", "BAND"])
@pytest.mark.parametrize(
    ("dtype", "height", "options", "predictor"),
    [
        ("uint8", 150, "PREDICTOR=2", 2),
        ("uint8", 2100, "PREDICTOR=2", 2),  # GDAL presents this as blocks of one row
        ("uint8", 150, "PIXELTYPE=SIGNEDBYTE", 1),
        ("uint16", 160, "", 1),
        ("int16", 150, "PREDICTOR=2 ENDIANNESS=BIG", 2),
        ("int32", 150, "PREDICTOR=2 BIGTIFF=YES", 2),
        ("float32", 150, "PREDICTOR=2", 2),
        ("float32", 150, "PREDICTOR=3", 3),
        ("float64", 150, "PREDICTOR=3", 3),
        ("float64", 150, "ENDIANNESS=BIG", 1),
        ("uint16", 150, "COMPRESS=LZW PREDICTOR=2", None),
        ("uint8", 2100, "COMPRESS=PACKBITS", None),
        ("uint16", 150, "NBITS=12", None),
    ],
)
def test_windows_in_any_order_equal_gdals(tmp_path, small_limits, dtype, height, options, predictor, interleave):
    options = [*options.split(), *ONE_STRIP, f"INTERLEAVE={interleave}"]
    path = write_raster(tmp_path / "a.tif", noise(dtype, height), options=options)
    image, random = describe_image(path, [3, 1]), np.random.default_rng(0)
    expected = read(path)[[2, 0]].view(image.dtype)
    assert image.strip.predictor == predictor
    for step in (1, 2, 5, 18):
        reduced = pickle.loads(pickle.dumps(image.reduced(step)))
        with closing(Reader(reduced)) as reader:
            for _ in range(12):
                column, row = (int(random.integers(each)) for each in (reduced.grid.width, reduced.grid.height))
                window = Window(column, row, 20, 45).overlap(reduced.grid.window)
                centres = expected[:, step // 2 :: step, step // 2 :: step]
                assert np.array_equal(reader.read(window).raw, centres[(..., *window.within(reduced.grid.window))])


@pytest.mark.parametrize("options", [[], ["BLOCKYSIZE=1"], ["BLOCKYSIZE=2000"], ["TILED=YES"]])
def test_other_storage_is_left_to_gdal(tmp_path, small_limits, options):
    path = write_raster(tmp_path / "a.tif", noise("uint8", 2100), options=["COMPRESS=DEFLATE", *options])
    assert describe_image(path).strip is None


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("compression", ["DEFLATE", "LZW"])
def test_the_map_equals_that_of_a_plain_file(scene, tmp_path, small_limits, tiny_windows, compression):
    """With zero fill, an alpha band, a halo, and the file inside a zip."""
    pixels = np.concatenate([small_pixels()[:3], np.full((1, 60, 90), 255)]).astype(np.uint16)
    pixels[:3, 57:, :30], pixels[3, 20:25, 30:60] = 0, 0
    options = ["PHOTOMETRIC=RGB", "ALPHA=YES"]
    plain = write_raster(tmp_path / "plain.tif", pixels, options=options)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        stored = [f"COMPRESS={compression}", *options, *ONE_STRIP]
        archive.write(write_raster(tmp_path / "a.tif", pixels, options=stored), "a.tif")
    for name, image in {"plain": plain, "strip": f"/vsizip/{tmp_path}/a.zip/a.tif"}.items():
        core.classify(image, scene.training, "class", tmp_path / f"{name}_map.tif", bands=[1, 2], smoothing=2)
    assert describe_image(image).strip
    assert (read(tmp_path / "plain_map.tif") == 255).sum() == 90 + 150
    assert np.array_equal(read(tmp_path / "strip_map.tif"), read(tmp_path / "plain_map.tif"))
    assert not any(str(tmp_path) in str(each) for each in open_files())


@pytest.mark.parametrize("compression", ["DEFLATE", "LZW"])
@pytest.mark.parametrize("damage", ["cut", "changed"])
def test_a_damaged_strip_is_refused(tmp_path, small_limits, damage, compression):
    path = tmp_path / "a.tif"
    write_raster(path, noise("uint16"), options=[f"COMPRESS={compression}", *ONE_STRIP])
    image, data = describe_image(path), bytearray(path.read_bytes())
    middle = sum(image.strip.ranges[0]) // 2
    data[middle : None if damage == "cut" else middle + 9] = b"\xff" * 9
    path.write_bytes(data)
    with pytest.raises(core.InputError, match=r"(?s)^Cannot read .a.tif.: .* readable raster"):
        list(map_blocks([image], lambda block: None, core.Feedback()))


def test_no_changed_bit_gives_wrong_pixels(tmp_path, small_limits):
    """Such damage often makes the stream longer, so that all rows are filled before the checksum is reached."""
    path, random = tmp_path / "a.tif", np.random.default_rng(0)
    pixels = random.integers(12, size=(3, 50, 40)).astype(np.uint16)
    write_raster(path, pixels, options=ONE_STRIP)
    data, (start, end) = path.read_bytes(), describe_image(path).strip.ranges[0]
    for position in random.integers(start + 1, end, 60):
        path.write_bytes(data[:position] + bytes([data[position] ^ 4]) + data[position + 1 :])
        with suppress(core.InputError), closing(Reader(describe_image(path))) as reader:
            assert np.array_equal(reader.read(Window(0, 0, 40, 50)).raw, pixels)


def test_reversed_bits_are_left_to_gdal(tmp_path, small_limits):
    """The FillOrder tag, which GDAL can read but not write."""
    pixels = noise("uint8")[0]
    packed = np.frombuffer(zlib.compress(pixels.tobytes()), np.uint8)
    strip = np.packbits(np.unpackbits(packed), bitorder="little").tobytes()
    tags = {256: 37, 257: 150, 258: 8, 259: 8, 262: 1, 266: 2, 273: 200, 278: 150, 279: len(strip)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    (tmp_path / "a.tif").write_bytes(
        (b"II" + struct.pack("<HIH", 42, 8, len(tags)) + entries).ljust(200, b"\0") + strip
    )
    with closing(Reader(describe_image(tmp_path / "a.tif"))) as reader:
        assert np.array_equal(reader.read(Window(0, 0, 37, 150)).raw[0], pixels)


@pytest.mark.parametrize("kind", ["PREDICTOR=2", "INTERLEAVE=BAND", "prefix", "sparse"])
def test_files_that_look_like_others(tmp_path, small_limits, kind):
    """A sidecar with metadata of another file, a name that only GDAL can open, and strips with only the first row."""
    pixels, options = noise("uint8", 2100), ONE_STRIP
    if kind == "sparse":
        pixels[:, 1:], options = 0, ["COMPRESS=DEFLATE", "BLOCKYSIZE=1", "SPARSE_OK=YES"]
    path = write_raster(tmp_path / "a.tif", pixels, options=options)
    if "=" in kind:
        item = '<MDI key="{}">{}</MDI>'.format(*kind.split("="))
        text = f'<PAMDataset><Metadata domain="IMAGE_STRUCTURE">{item}</Metadata></PAMDataset>'
        (tmp_path / "a.tif.aux.xml").write_text(text)
    image = describe_image(f"GTIFF_RAW:{path}" if kind == "prefix" else path)
    with closing(Reader(image)) as reader:
        assert np.array_equal(reader.read(image.grid.window).raw, pixels)


def test_an_image_with_a_mask_of_nodata_values_is_read_whole(tmp_path, small_limits):
    path = write_raster(tmp_path / "a.tif", noise("uint16"), options=ONE_STRIP)
    gdal.Open(path, gdal.GA_Update).SetMetadataItem("NODATA_VALUES", "0 0 0")
    assert describe_image(path).block == (37, 150)


def test_the_way_to_the_last_row_can_be_cancelled(tmp_path, small_limits):
    image, checks = describe_image(write_raster(tmp_path / "a.tif", noise("uint16"), options=ONE_STRIP)), iter(range(9))
    feedback = core.Feedback(is_cancelled=lambda: next(checks) == 3)
    with closing(Reader(image, feedback)) as reader, pytest.raises(core.Cancelled):
        reader.read(Window(0, 149, 1, 1))
    with closing(Reader(image)) as reader:
        assert np.array_equal(reader.read(image.grid.window).raw, noise("uint16"))


def test_a_cancelled_run_does_not_wait_for_gdal(tmp_path, small_limits, monkeypatch):
    image = describe_image(write_raster(tmp_path / "a.tif", noise("uint16"), options=ONE_STRIP))
    release, finished = threading.Event(), []
    monkeypatch.setattr(single_strip.StripReader, "_decode", lambda *_: finished.append(release.wait(20)))
    reader = Reader(
        replace(image, strip=replace(image.strip, predictor=None)), core.Feedback(is_cancelled=lambda: True)
    )
    with pytest.raises(core.Cancelled):
        reader.read(Window(0, 0, 1, 1))
    assert not finished
    release.set()


def test_a_pass_decodes_each_row_once_in_little_memory(tmp_path, monkeypatch):
    path = str(tmp_path / "a.tif")
    dataset = gdal.GetDriverByName("GTiff").Create(path, 4000, 24000, 1, gdal.GDT_UInt16, [*ONE_STRIP, "ZLEVEL=1"])
    dataset.GetRasterBand(1).Fill(7)
    del dataset
    chunks, next_chunk = [], single_strip.StripReader._next_chunk
    monkeypatch.setattr(single_strip, "core_count", lambda: 2)
    monkeypatch.setattr(single_strip.StripReader, "_next_chunk", lambda *a: chunks.append(a[1].chunk) or next_chunk(*a))
    tracemalloc.start()
    try:
        passed = map_blocks([describe_image(path)], lambda block: block.raw.max(), core.Feedback(), halo=3, threads=2)
        assert {highest for _, highest in passed} == {7}
        assert tracemalloc.get_traced_memory()[1] < 4000 * 24000
    finally:
        tracemalloc.stop()
    assert chunks == list(range(1500))


def test_processing_reads_no_pixels_to_open_the_image(run, scene, tmp_path):
    """QGIS would read them for a contrast stretch, and save their statistics beside the file."""
    from qgis.core import QgsApplication, QgsProcessingContext

    from thematica.algorithms.inputs import Inputs

    path = write_raster(tmp_path / "é & <b>.tif", small_pixels(), nodata=7, options=ONE_STRIP)
    algorithm, context = QgsApplication.processingRegistry().createAlgorithmById(MAXIMUM), QgsProcessingContext()
    assert algorithm.parameterDefinition("INPUT").checkValueIsAcceptable(path, context)
    assert not context.temporaryLayerStore().count()
    layer = Inputs(algorithm, {"INPUT": path}, context).raster_layer("INPUT")
    assert (layer.source(), layer.name(), layer.crs().authid()) == (path, "é & <b>", "EPSG:32633")
    assert layer.dataProvider().useSourceNoDataValue(1)
    assert layer.renderer().redContrastEnhancement() is None
    run("maximumlikelihood", INPUT=path, TRAINING=scene.training, CLASS_FIELD="class", OUTPUT=tmp_path / "map.tif")
    del layer
    assert not list(tmp_path.glob("é*.aux.xml"))
    assert not any("é" in str(each) for each in open_files())
