"""Reading rasters, and the block engine."""
