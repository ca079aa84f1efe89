"""Styles for continuous bands, stretched from their 2nd to their 98th percentile so that outliers do not grey them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from qgis.core import (
    QgsContrastEnhancement,
    QgsMultiBandColorRenderer,
    QgsRasterLayer,
    QgsRasterRenderer,
    QgsSingleBandGrayRenderer,
)

from ...core.feedback import Feedback
from ...core.io.image import Image, describe_image
from ...core.io.opening import open_image
from ...core.io.probe import NoDataError, typical_values


def components_style(layer: QgsRasterLayer) -> None:
    """The first three as red, green and blue, or the first in grey."""
    if describe_image(layer.source()).band_count < 3:
        band_style(layer)
    else:
        _composite(layer, [1, 2, 3])


def image_style(layer: QgsRasterLayer) -> None:
    """True colour, or the first band in grey."""
    image = open_image(layer.source(), None, Feedback(), keep_bad=True)
    if len(image.bands) < 3:
        band_style(layer)
    else:
        is_8_bit = image.dtype.itemsize == 1 or image.bands[0].info.black_is_real
        _composite(layer, image.roles().true_colour(is_8_bit))


def _composite(layer: QgsRasterLayer, numbers: Sequence[int]) -> None:
    renderer = QgsMultiBandColorRenderer(layer.dataProvider(), *numbers)
    red, green, blue = _stretches(layer, numbers)
    renderer.setRedContrastEnhancement(red)
    renderer.setGreenContrastEnhancement(green)
    renderer.setBlueContrastEnhancement(blue)
    _use(renderer, layer)


def band_style(layer: QgsRasterLayer, number: int = 1) -> None:
    renderer = QgsSingleBandGrayRenderer(layer.dataProvider(), number)
    renderer.setContrastEnhancement(*_stretches(layer, [number]))
    _use(renderer, layer)


def _use(renderer: QgsRasterRenderer, layer: QgsRasterLayer) -> None:
    """QGIS shows a mask band as one more band, after the file's own."""
    if layer.bandCount() > describe_image(layer.source()).band_count:
        renderer.setAlphaBand(layer.bandCount())
    layer.setRenderer(renderer)


def _stretches(layer: QgsRasterLayer, numbers: Sequence[int]) -> list[QgsContrastEnhancement]:
    """QGIS's own percentiles use bins that are one unit wide, which fails for a band with a scale."""
    try:
        limits = np.percentile(typical_values(_as_drawn(layer, numbers), Feedback()), [2, 98], axis=1).T.tolist()
    except NoDataError:
        limits = [[0, 1]] * len(numbers)
    stretches = [QgsContrastEnhancement(layer.dataProvider().dataType(number)) for number in numbers]
    for stretch, (low, high) in zip(stretches, limits):
        stretch.setMinimumValue(low)
        stretch.setMaximumValue(high if high > low else low + 1)
        stretch.setContrastEnhancementAlgorithm(
            QgsContrastEnhancement.ContrastEnhancementAlgorithm.StretchToMinimumMaximum
        )
    return stretches


def _as_drawn(layer: QgsRasterLayer, numbers: Sequence[int]) -> Image:
    image, provider = open_image(layer.source(), numbers, Feedback()), layer.dataProvider()
    bands = (
        replace(band, scale=provider.bandScale(band.number), offset=provider.bandOffset(band.number))
        for band in image.bands
    )
    return replace(image, bands=tuple(bands))
