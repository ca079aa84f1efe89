"""Conversion between QGIS and core: layers to core's inputs, and results to layers and styles.

Nothing here depends on the Processing algorithms, so that a panel can use it too.
"""
