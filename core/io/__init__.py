"""The only package that imports GDAL: rasters, vectors, the block engine, outputs and model files."""
