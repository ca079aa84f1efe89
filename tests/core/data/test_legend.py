"""The colours that classes get by default."""

import numpy as np

from thematica.core.data.legend import default_colours, rgb


def test_the_classes_of_an_aerial_image_have_natural_colours():
    vegetation, forest, road, water = map(rgb, default_colours(["Vegetation", "forest", "main road", "water"]))
    assert [np.argmax(each) for each in (vegetation, forest, water)] == [1, 1, 2]
    assert vegetation != forest and np.ptp(road) < 16
