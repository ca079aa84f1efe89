"""Real rasters and vector layers, written and read with GDAL alone."""

from pathlib import Path

import numpy as np
from osgeo import gdal, gdal_array, ogr, osr

UTM = 32633
TRANSFORM = (500_000.0, 10.0, 0.0, 5_000_000.0, 0.0, -10.0)


def reference(epsg):
    crs = osr.SpatialReference()
    crs.ImportFromEPSG(epsg)
    crs.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return crs


def write_raster(path, array, transform=TRANSFORM, epsg=UTM, nodata=None, names=(), units=None, options=()):
    """A GeoTIFF of a ([bands,] height, width) array. `units` is a scale and an offset."""
    array = np.asarray(array).reshape(-1, *np.shape(array)[-2:])
    kind = gdal_array.NumericTypeCodeToGDALTypeCode(array.dtype)
    dataset = gdal.GetDriverByName("GTiff").Create(str(path), *array.shape[:0:-1], len(array), kind, list(options))
    dataset.SetGeoTransform(transform)
    if epsg:
        dataset.SetSpatialRef(reference(epsg))
    for position, plane in enumerate(array):
        band = dataset.GetRasterBand(position + 1)
        if nodata is not None:
            band.SetNoDataValue(nodata)
        if names:
            band.SetDescription(names[position])
        if units:
            band.SetScale(units[0])
            band.SetOffset(units[1])
        band.WriteArray(plane)
    return str(path)


def read(path):
    return gdal.Open(str(path)).ReadAsArray()


def physical(path):
    """As any GDAL program sees it, with NaN for nodata."""
    dataset = gdal.Open(str(path))
    planes = []
    for band in (dataset.GetRasterBand(number) for number in range(1, dataset.RasterCount + 1)):
        values = band.ReadAsArray().astype(float)
        values[(band.GetMaskBand().ReadAsArray() == 0) | (values == band.GetNoDataValue())] = np.nan
        planes.append(values * (band.GetScale() or 1) + (band.GetOffset() or 0))
    return np.array(planes)


def nodata_of(path):
    dataset = gdal.Open(str(path))
    return dataset.GetRasterBand(1).GetNoDataValue()


def band_names(path):
    dataset = gdal.Open(str(path))
    return [dataset.GetRasterBand(number).GetDescription() for number in range(1, dataset.RasterCount + 1)]


def xy(column, row, transform=TRANSFORM):
    """A pixel position as WKT coordinates."""
    return "{!r} {!r}".format(*gdal.ApplyGeoTransform(transform, float(column), float(row)))


def box(column, row, width, height, transform=TRANSFORM):
    """The WKT polygon around a rectangle of pixels."""
    corners = [(0, 0), (width, 0), (width, height), (0, height), (0, 0)]
    return "POLYGON ((" + ", ".join(xy(column + x, row + y, transform) for x, y in corners) + "))"


def point(column, row, transform=TRANSFORM):
    """The WKT point at a pixel's centre."""
    return f"POINT ({xy(column + 0.5, row + 0.5, transform)})"


def write_vector(path, geometries, epsg=UTM, **columns):
    """WKT geometries, or None, with a list of values for each field. The format goes by the extension."""
    driver = {".gpkg": "GPKG", ".shp": "ESRI Shapefile", ".geojson": "GeoJSON"}[Path(path).suffix]
    dataset = ogr.GetDriverByName(driver).CreateDataSource(str(path))
    layer = dataset.CreateLayer(Path(path).stem, reference(epsg) if epsg else None)
    columns = {name: [getattr(v, "item", lambda v=v: v)() for v in values] for name, values in columns.items()}
    for name, values in columns.items():
        kind = type(next((value for value in values if value is not None), ""))
        layer.CreateField(ogr.FieldDefn(name, {int: ogr.OFTInteger64, float: ogr.OFTReal, str: ogr.OFTString}[kind]))
    layer.StartTransaction()
    for position, wkt in enumerate(geometries):
        feature = ogr.Feature(layer.GetLayerDefn())
        if wkt:
            feature.SetGeometry(ogr.CreateGeometryFromWkt(wkt))
        for name, values in columns.items():
            feature[name] = values[position]
        layer.CreateFeature(feature)
    layer.CommitTransaction()
    return str(path)


def read_rows(path):
    """A layer's features as dictionaries, with the geometry's WKT under "wkt"."""
    dataset = ogr.Open(str(path))
    return [{**each.items(), "wkt": each.geometry() and each.geometry().ExportToWkt()} for each in dataset.GetLayer()]


def snapshot(folder):
    """Everything in a folder, hidden or not."""
    return {path.name: path.read_bytes() if path.is_file() else None for path in folder.iterdir()}
