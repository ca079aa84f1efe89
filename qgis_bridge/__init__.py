"""Between QGIS and core: layers to core's inputs, and results to layers and styles."""
