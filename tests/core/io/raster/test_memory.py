"""An image in memory gives what the same image gives as a file."""

import gc
import warnings

import numpy as np
import pytest
from osgeo import gdal
from support.files import TRANSFORM, UTM, box, read, reference, snapshot, write_raster, write_vector

from thematica import core
from thematica.core.io.raster import memory
from thematica.core.io.raster.image import as_raster, describe_image
from thematica.core.io.raster.maps import open_map
from thematica.core.io.raster.opening import open_image
from thematica.core.io.raster.reader import Reader

NAMES = ("blue", "green", "red", "nir")
NODATA = 7


@pytest.fixture
def rasterio():
    return pytest.importorskip("rasterio")


@pytest.fixture
def xarray():
    return pytest.importorskip("xarray")


@pytest.fixture
def rioxarray():
    return pytest.importorskip("rioxarray")


@pytest.fixture
def values():
    values = np.random.default_rng(0).integers(10, 200, (4, 40, 50)).astype(np.uint16)
    values[:, :, 25:] += 100
    values[1, 3:6, 4:9] = NODATA
    return values


@pytest.fixture
def path(tmp_path, values):
    return write_raster(tmp_path / "image.tif", values, nodata=NODATA, names=NAMES, units=(0.5, 3))


@pytest.fixture
def training(tmp_path):
    return write_vector(tmp_path / "training.gpkg", [box(0, 0, 20, 20), box(30, 10, 15, 20)], cover=["dark", "light"])


def pixels(source, bands=None):
    """Physical values, with NaN where a band has no data."""
    image = open_image(source, bands, core.Feedback())
    block = Reader(image).read(image.grid.window)
    return np.where([block.band_valid(at) for at in range(len(image.bands))], block.physical(), np.nan)


def expected_pixels(values):
    return np.where(values == NODATA, np.nan, values * 0.5 + 3)


def memory_files():
    gc.collect()
    return sorted(gdal.ReadDirRecursive("/vsimem/") or ())


def in_gdal_memory(path):
    return gdal.GetDriverByName("MEM").CreateCopy("", gdal.Open(path))


def memory_file(path):
    with open(path, "rb") as file:
        return pytest.importorskip("rasterio").MemoryFile(file.read())


def with_rioxarray(path, **options):
    return pytest.importorskip("rioxarray").open_rasterio(path, **options)


FORMS = {
    "GDAL": gdal.Open,
    "GDAL MEM": in_gdal_memory,
    "GDAL VRT": lambda path: gdal.Translate("", path, format="VRT"),
    "rasterio": lambda path: pytest.importorskip("rasterio").open(path),
    "rasterio, editable": lambda path: pytest.importorskip("rasterio").open(path, "r+"),
    "MemoryFile": memory_file,
    "DataArray": with_rioxarray,
    "DataArray, masked": lambda path: with_rioxarray(path, masked=True),
    "DataArray, scaled": lambda path: with_rioxarray(path, mask_and_scale=True),
    "DataArray, in chunks": lambda path: pytest.importorskip("dask.array") and with_rioxarray(path, chunks=16),
    "DataArray, transposed": lambda path: with_rioxarray(path).transpose("x", "band", "y"),
    "DataArray, with a time": lambda path: with_rioxarray(path).expand_dims("time"),
    "Dataset": lambda path: with_rioxarray(path, band_as_variable=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_map_of_the_file(form, path, values, training, tmp_path, tiny_windows, monkeypatch):
    monkeypatch.setattr(memory, "STRIP_VALUES", 3000)
    source = FORMS[form](path)
    np.testing.assert_array_equal(pixels(source), expected_pixels(values))
    assert describe_image(source).band_names == NAMES
    for name, image in (("file.tif", path), ("memory.tif", source)):
        core.classify(image, training, "cover", tmp_path / name)
    assert np.array_equal(read(tmp_path / "memory.tif"), read(tmp_path / "file.tif"))
    written = gdal.Open(str(tmp_path / "memory.tif"))
    assert written.GetGeoTransform() == TRANSFORM and written.GetSpatialRef().GetAuthorityCode(None) == str(UTM)


@pytest.mark.parametrize("form", ["GDAL", "rasterio"])
def test_a_dataset_of_an_unchanged_file_is_read_from_the_file(form, path):
    assert as_raster(FORMS[form](path)).path == path


def test_edits_to_a_dataset_are_used(path, values):
    dataset = gdal.Open(path, gdal.GA_Update)
    dataset.GetRasterBand(1).WriteArray(np.full((2, 2), 1000))
    dataset.GetRasterBand(1).SetScale(2)
    assert pixels(dataset)[0, 0, 0] == 2003


def test_edits_to_a_rasterio_dataset_are_used(rasterio, path):
    with rasterio.open(path, "r+") as dataset:
        dataset.write(np.full((40, 50), 1000, np.uint16), 1)
        assert (pixels(dataset)[0] == 503).all()


def test_an_overview_or_a_warped_view_is_not_mistaken_for_its_file(rasterio, path):
    gdal.Open(path).BuildOverviews("NEAREST", [2])
    assert pixels(gdal.OpenEx(path, open_options=["OVERVIEW_LEVEL=0"])).shape == (4, 20, 25)
    assert pixels(rasterio.open(path, overview_level=0)).shape == (4, 20, 25)
    with pytest.importorskip("rasterio.vrt").WarpedVRT(rasterio.open(path), crs="EPSG:4326") as warped:
        assert describe_image(warped).grid.transform == warped.transform.to_gdal()


@pytest.mark.parametrize("form", ["GDAL", "GDAL VRT", "rasterio, editable", "DataArray"])
def test_an_output_cannot_replace_the_file_of_a_dataset(form, path, training):
    with pytest.raises(core.OutputError, match="also an input"):
        core.classify(FORMS[form](path), training, "cover", path)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", ">i2", "uint32", "int64", "uint64", "float16", "float64"])
def test_arrays_of_any_type_and_layout(dtype):
    array = np.random.default_rng(0).integers(1, 100, (9, 7, 2)).astype(dtype).transpose(2, 0, 1)[:, ::-1]
    assert np.array_equal(pixels(array), array)
    assert np.array_equal(pixels(array[0]), array[:1])


def test_masked_values_and_nan_are_nodata_only_in_their_own_band(values):
    masked = np.ma.masked_equal(values, NODATA)
    for array in (masked, masked.astype(float).filled(np.nan)):
        np.testing.assert_array_equal(pixels(array), masked.astype(float).filled(np.nan))
        assert not np.isnan(pixels(array, [1, 3])).any()
    assert np.array_equal(masked.data, values)


def test_zero_fill_follows_the_rule_for_files(values):
    values[:, 0, 0] = 0
    assert np.isnan(pixels(values)[:, 0, 0]).all()
    assert not pixels(core.Raster(values, zero_fill=False))[:, 0, 0].any()
    assert not pixels(np.ma.masked_equal(values, NODATA))[:, 0, 0].any()  # its nodata is declared


def test_masks_and_different_nodata_values_of_a_gdal_dataset(path, values):
    dataset = in_gdal_memory(path)
    dataset.GetRasterBand(3).SetNoDataValue(int(values[2, 0, 0]))
    expected = expected_pixels(values)
    expected[2][values[2] == values[2, 0, 0]] = np.nan
    np.testing.assert_array_equal(pixels(dataset), expected)
    dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
    dataset.GetRasterBand(1).GetMaskBand().WriteArray(np.tri(40, 50, dtype=np.uint8) * 255)
    np.testing.assert_array_equal(pixels(dataset), np.where(np.tri(40, 50), expected, np.nan))


def test_the_mask_of_a_rasterio_dataset(rasterio, values):
    profile = {"width": 50, "height": 40, "count": 4, "dtype": "uint16", "transform": rasterio.Affine.scale(2)}
    with rasterio.MemoryFile() as file, file.open(driver="GTiff", **profile) as dataset:
        dataset.write(values)
        dataset.write_mask(np.tri(40, 50, dtype=bool))
        np.testing.assert_array_equal(pixels(dataset), np.where(np.tri(40, 50), values, np.nan))


@pytest.mark.parametrize("form", ["GDAL MEM", "MemoryFile", "DataArray", "DataArray, masked"])
def test_a_map_keeps_its_classes(form, path, training, tmp_path):
    core.classify(path, training, "cover", tmp_path / "map.tif")
    assert open_map(FORMS[form](str(tmp_path / "map.tif")), core.Feedback()).legend.names == ("dark", "light")


def test_a_selection_of_an_xarray_has_its_own_grid_and_bands(rioxarray, path, values):
    part = rioxarray.open_rasterio(path).sel(band=[4, 2]).isel(x=slice(10, 30, 2), y=slice(None, None, -1))
    image = describe_image(part)
    assert image.band_names == ("nir", "green")
    assert image.grid.transform == (500_095, 20, 0, 4_999_600, 0, 10)
    np.testing.assert_array_equal(pixels(part), expected_pixels(values)[[3, 1], ::-1, 10:30:2])
    assert describe_image(rioxarray.open_rasterio(path).sel(band=3)).band_names == ("red",)
    assert describe_image(rioxarray.open_rasterio(path)[:, 2:3, 1:2]).grid.transform == (
        500_010,
        10,
        0,
        4_999_980,
        0,
        -10,
    )


@pytest.mark.parametrize("transform", [(5e5, 10, 2, 5e6, 3, -10), (11.1, 1 / 3600, 0, 47.3, 0, -1 / 3600)])
def test_rotated_and_fine_grids_of_an_xarray(rioxarray, tmp_path, values, transform):
    array = rioxarray.open_rasterio(write_raster(tmp_path / "grid.tif", values, transform))
    assert describe_image(array).grid.transform == transform
    x, y = gdal.ApplyGeoTransform(transform, 5, 3)
    assert describe_image(array[:, 3:, 5:]).grid.transform == pytest.approx((x, *transform[1:3], y, *transform[4:]))


@pytest.mark.parametrize("options", [{}, {"mask_and_scale": True}])
def test_bands_with_different_scales_in_an_xarray(rioxarray, path, values, options):
    dataset = gdal.Open(path, gdal.GA_Update)
    dataset.GetRasterBand(3).SetScale(2)
    del dataset
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        array = rioxarray.open_rasterio(path, **options)
    np.testing.assert_array_equal(pixels(array.sel(band=[3, 1])), pixels(path, [3, 1]))


def test_plain_xarray_coordinates(xarray, values):
    coordinates = {"lon": 10.5 + np.arange(50), "lat": 60.5 - np.arange(40), "band": list(NAMES)}
    array = xarray.DataArray(values, coordinates, ("band", "lat", "lon")).transpose("lon", "lat", "band")
    for source in (array, array.to_dataset("band")):
        image = describe_image(source)
        assert image.grid.transform == (10, 1, 0, 61, 0, -1) and image.band_names == NAMES
        assert "WGS 84" in image.grid.crs
        assert np.array_equal(pixels(source), values)
    assert describe_image(xarray.DataArray(values)).is_bare_array
    with pytest.raises(core.InputError, match="not evenly spaced"):
        describe_image(array.isel(lon=[0, 1, 5]))
    with pytest.raises(core.InputError, match="only bands, rows and columns"):
        describe_image(array.expand_dims(time=2))
    assert len(describe_image(array.expand_dims(time=2).stack(layer=("time", "band"))).bands) == 8


def test_a_dataset_with_different_nodata_values_and_types(xarray, values):
    first = xarray.DataArray(values[1], dims=("y", "x"), attrs={"_FillValue": NODATA, "crs": f"EPSG:{UTM}"})
    dataset = xarray.Dataset({"green": first, "height": (("y", "x"), values[1] / 1), "count": 3})
    np.testing.assert_array_equal(pixels(dataset), [np.where(values[1] == NODATA, np.nan, values[1]), values[1]])
    assert reference(UTM).GetName() in describe_image(dataset).grid.crs


def test_an_array_is_a_mask_pixel_for_pixel(path, training, tmp_path):
    inside = np.tri(40, 50, dtype=bool)
    core.classify(path, training, "cover", tmp_path / "whole.tif")
    core.classify(path, training, "cover", tmp_path / "part.tif", mask_raster=inside)
    assert np.array_equal(read(tmp_path / "part.tif"), np.where(inside, read(tmp_path / "whole.tif"), 255))
    with pytest.raises(core.InputError, match=r"\(50, 40\).*\(40, 50\)"):
        core.classify(path, training, "cover", tmp_path / "part.tif", mask_raster=inside.T)


def test_nothing_stays_in_memory_and_no_output_names_the_copy(path, training, tmp_path):
    folder, before = tmp_path / "out", memory_files()
    outputs = {"model": folder / "model.npz", "report": folder / "report.html", "scores": folder / "scores.vrt.tif"}
    result = core.classify(in_gdal_memory(path), training, "cover", folder / "map.tif", **outputs)
    with pytest.raises(core.InputError):
        core.classify(in_gdal_memory(path), training, "absent", folder / "map.tif")
    assert memory_files() == before
    assert result.model is not None
    stored = b"".join(array.tobytes() for array in np.load(outputs["model"]).values()).replace(b"\0", b"")
    assert not any(b"vsimem" in content for content in (stored, *snapshot(folder).values()))


def test_a_vrt_of_an_image_in_memory_is_refused(path, values, tmp_path):
    with pytest.raises(core.InputError, match="only in memory"):
        core.stack_bands([in_gdal_memory(path)], tmp_path / "stack.vrt")
    assert not (tmp_path / "stack.vrt").exists()
    core.stack_bands([in_gdal_memory(path), path], tmp_path / "stack.tif")
    assert np.array_equal(read(tmp_path / "stack.tif"), np.concatenate([values, values]))
    core.stack_bands([gdal.Open(path)], tmp_path / "stack.vrt")
    assert np.array_equal(read(tmp_path / "stack.vrt"), values)


def test_bands_chosen_on_an_array_are_not_validated_on_the_same_samples(path, training):
    chosen = core.select_bands(in_gdal_memory(path), training, "cover", search=core.SequentialSearch(count=2))
    assert core.extract_samples(in_gdal_memory(path), training, "cover", bands=chosen.bands).leakage


@pytest.mark.parametrize("image", [None, 3, [[1, 2], [3, 4]], {"red": 1}, b"image.tif"])
def test_a_wrong_type_is_told_what_is_accepted(image, training):
    with pytest.raises(core.InputError, match=r"file path, a GDAL or rasterio dataset.*numpy array"):
        core.extract_samples(image, training, "cover")


@pytest.mark.parametrize(
    "array", [np.ones(5), np.ones((2, 2, 2, 2)), np.ones((3, 0, 4)), np.ones((4, 4), complex), np.full((4, 4), "a")]
)
def test_an_array_that_is_no_image_is_refused(array):
    with pytest.raises(core.InputError, match=r"rows, columns|real numbers"):
        describe_image(array)


def test_a_closed_dataset_is_refused(rasterio, path):
    closed = [rasterio.open(path), memory_file(path)]
    for each in closed:
        each.close()
    if hasattr(gdal.Dataset, "Close"):
        closed.append(gdal.Open(path))
        closed[-1].Close()
    for each in (*closed, rasterio.MemoryFile()):
        with pytest.raises(core.InputError, match="closed"):
            describe_image(each)


@pytest.mark.parametrize("bands", [3, "1,2", ["red"], [1.5], [[1, 2]], [True, True], [None], np.array(2)])
def test_a_wrong_band_list_is_refused(path, training, bands):
    with pytest.raises(core.InputError, match="list of band numbers"):
        core.extract_samples(path, training, "cover", bands=bands)


def test_bands_can_be_an_array_or_a_range(path, training):
    for bands in (np.array([2, 3]), range(2, 4)):
        assert core.extract_samples(path, training, "cover", bands=bands).band_names == ("green", "red")
