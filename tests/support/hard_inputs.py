"""Ways to make a workbench's files harder. Each takes the bench and a folder, and swaps inputs in place."""

import shutil

import numpy as np
from osgeo import gdal, ogr
from qgis.core import (
    Qgis,
    QgsFeatureRequest,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)

from .files import box, point, read, read_rows, write_raster, write_vector
from .scenes import NAMES

LAYERS = ("training", "reference")


def scaled_negative_envi_in_a_zip(bench, folder):
    pixels = read(bench.image).astype(np.int32)
    scaled = write_raster(folder / "a.tif", 4 * pixels - 100_000, nodata=-100_000, units=(0.25, 25_000))
    (folder / "scene").mkdir()
    gdal.Translate(str(folder / "scene" / "image.dat"), scaled, format="ENVI")
    bench.image = _named(f"/vsizip/{shutil.make_archive(folder / 'scene', 'zip', folder / 'scene')}/image.dat")


def a_mask_band_and_one_strip(bench, folder):
    pixels = read(bench.image)
    bench.image = write_raster(folder / "a.tif", pixels, options=["BLOCKYSIZE=60", "COMPRESS=DEFLATE"])
    dataset = gdal.Open(bench.image, gdal.GA_Update)
    dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
    dataset.GetRasterBand(1).GetMaskBand().WriteArray(pixels.all(axis=0) * np.uint8(255))


def true_alpha_in_jpeg_2000(bench, folder):
    pixels = read(bench.image)
    plain = write_raster(folder / "a.tif", np.concatenate([pixels, pixels.all(axis=0)[None] * np.uint16(255)]))
    bench.image = str(folder / "image.jp2")
    gdal.Translate(
        bench.image, plain, options="-of JP2OpenJPEG -co REVERSIBLE=YES -co QUALITY=100 -colorinterp_5 alpha"
    )


def near_infrared_tagged_as_alpha(bench, folder):
    bench.image = write_raster(folder / "a.tif", read(bench.image).astype(np.uint8), nodata=0)


def netcdf(bench, folder):
    """Bands along a third dimension, beside another variable."""
    source = gdal.Translate("", bench.image, format="MEM")
    source.SetMetadata({"NETCDF_DIM_EXTRA": "{z}", "NETCDF_DIM_z_DEF": "{4,4}", "NETCDF_DIM_z_VALUES": "{1,2,3,4}"})
    for number in range(1, 5):
        source.GetRasterBand(number).SetMetadata({"NETCDF_VARNAME": "image"})
    gdal.Translate(str(folder / "a.nc"), source, creationOptions=["FORMAT=NC4"])
    bench.image = _named(f'NETCDF:"{folder / "a.nc"}":image')


def _named(source):
    """Older versions of Processing take what is not a plain file only as a loaded layer."""
    return source if Qgis.QGIS_VERSION_INT >= 34400 else QgsRasterLayer(source)


def _rewritten(bench, name, path, extra=(), change=lambda wkt: wkt, epsg=32633):
    rows = [(change(row["wkt"]), row["class"]) for row in read_rows(getattr(bench, name))]
    geometries, classes = zip(*rows, *extra)
    return write_vector(path, geometries, epsg, **{"class": classes})


def curves_and_empty_features_in_geopackages_of_several_layers(bench, folder):
    extra = [(None, "crop"), ("POLYGON EMPTY", "crop"), (point(50, 50), None), (point(500, 5), "crop")]
    for name in LAYERS:
        own = _rewritten(
            bench, name, folder / f"{name}.gpkg", extra, lambda wkt: wkt.replace("POLYGON", "CURVEPOLYGON")
        )
        gdal.VectorTranslate(
            str(folder / f"all {name}.gpkg"), write_vector(folder / f"{name}.shp", [point(1, 1)]), layerName="a"
        )
        gdal.VectorTranslate(str(folder / f"all {name}.gpkg"), own, accessMode="update")
        setattr(bench, name, f"{folder / f'all {name}.gpkg'}|layername={name}")


def dissolved_geojson(bench, folder):
    for name in LAYERS:
        rows, wholes = read_rows(getattr(bench, name)), []
        for label in NAMES:
            wholes.append(ogr.Geometry(ogr.wkbMultiPolygon if name == "training" else ogr.wkbMultiPoint))
            for row in (row for row in rows if row["class"] == label):
                wholes[-1].AddGeometry(ogr.CreateGeometryFromWkt(row["wkt"]))
        texts = [whole.ExportToWkt() for whole in wholes]
        setattr(bench, name, write_vector(folder / f"{name}.geojson", texts, **{"class": NAMES}))


def a_filter_and_a_selection_of_a_memory_layer(bench, folder):
    for name in LAYERS:
        shape = box if name == "training" else lambda column, row, *_: point(column, row)
        extra = [(shape(20, 12, 40, 9), "filtered"), (shape(20, 35, 40, 9), "unselected")]
        layer = QgsVectorLayer(_rewritten(bench, name, folder / f"{name}.gpkg", extra)).materialize(QgsFeatureRequest())
        layer.setSubsetString("class != 'filtered'")
        layer.selectByExpression("class != 'unselected'")
        QgsProject.instance().addMapLayer(layer)
        setattr(bench, name, QgsProcessingFeatureSourceDefinition(layer.id(), True))


def csv_points_and_no_crs(bench, folder):
    places = [(ogr.CreateGeometryFromWkt(row["wkt"]), row["class"]) for row in read_rows(bench.reference)]
    (folder / "r.csv").write_text("x,y,class\n" + "".join(f"{at.GetX()},{at.GetY()},{name}\n" for at, name in places))
    bench.reference = QgsVectorLayer(f"{(folder / 'r.csv').as_uri()}?xField=x&yField=y", "r", "delimitedtext")
    bench.training = _rewritten(bench, "training", folder / "t.shp", epsg=None)


IMAGES = [
    scaled_negative_envi_in_a_zip,
    a_mask_band_and_one_strip,
    true_alpha_in_jpeg_2000,
    near_infrared_tagged_as_alpha,
    netcdf,
]
VECTORS = [
    curves_and_empty_features_in_geopackages_of_several_layers,
    dissolved_geojson,
    a_filter_and_a_selection_of_a_memory_layer,
    csv_points_and_no_crs,
]


def _layers(geometries, labels):
    def change(bench, folder):
        bench.training = bench.reference = write_vector(folder / "a.gpkg", geometries, **{"class": labels})

    return change


def _rasters(make):
    def change(bench, folder):
        for name in ("image", "map", "scores"):
            setattr(bench, name, make(read(getattr(bench, name)), folder / f"{name}.tif"))

    return change


def _without_a_band(pixels, path):
    pixels.reshape(-1, 60, 90)[-1] = 0
    return write_raster(path, pixels, nodata=0)


def _tiles(pixels, path):
    return QgsRasterLayer(f"type=xyz&url={path.parent.as_uri()}/{{z}}/{{x}}/{{y}}.png", "basemap", "wms")


def _damaged_model(bench, folder):
    bench.model = shutil.copy(bench.model, folder)
    with open(bench.model, "r+b") as file:
        file.truncate(500)


def _other_bands(bench, folder):
    bench.image = write_raster(folder / "three.tif", read(bench.image)[:3])


TWO = [box(3, 3, 8, 8), box(33, 3, 8, 8)]
ON_LAYERS, ON_RASTERS = ("maximumlikelihood", "accuracy"), ("maximumlikelihood", "localstatistics", "majorityfilter")
# The change, an algorithm for each way of reading what it spoils, and the message.
REFUSED = {
    "elsewhere": (
        _layers([point(500, 5), point(600, 5)], NAMES[:2]),
        ON_LAYERS,
        r"505,?005.*500,?900",
    ),
    "one class": (_layers(TWO, ["crop"] * 2), ("maximumlikelihood", "separability"), "two classes"),
    "fractions": (_layers(TWO, [1.5, 2.0]), (*ON_LAYERS, "splitsamples"), "not a whole number"),
    "ids": (_layers([point(n % 90, n // 90) for n in range(300)], range(300)), ON_LAYERS, "looks like an id"),
    "empty band": (_rasters(_without_a_band), (*ON_RASTERS, "applymodel"), "nodata"),
    "complex": (_rasters(lambda pixels, path: write_raster(path, pixels * 1j)), (*ON_RASTERS, "stackbands"), "complex"),
    "tiles": (_rasters(_tiles), ("stackbands", "accuracy"), "'basemap' is a wms layer"),
    "damaged model": (_damaged_model, ("applymodel", "suggestsamples"), "is damaged"),
    "other bands": (_other_bands, ("applymodel", "suggestsamples"), r"\b4\b.*\b3\b|\b3\b.*\b4\b"),
}
