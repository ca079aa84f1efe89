"""Plain descriptions of bands, classes, samples, grids and tables."""
