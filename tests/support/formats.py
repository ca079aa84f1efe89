"""What the installed GDAL can store."""

import pytest
from osgeo import gdal

# Older versions read every 8-bit raster of a GeoPackage as four bands, so Thematica refuses to write a map there.
HAS_GEOPACKAGE_MAPS = int(gdal.VersionInfo()) >= 3_06_00_00
geopackage_maps = pytest.mark.skipif(not HAS_GEOPACKAGE_MAPS, reason="this GDAL cannot hold a map in a GeoPackage")
MAP_FORMATS = ["tif", "img", "dat", "bil", "asc", "png", "jp2", "nc", *["gpkg"] * HAS_GEOPACKAGE_MAPS]
