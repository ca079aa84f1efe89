"""Running the Python examples of a page of the manual."""

import re
import warnings

import pytest

from thematica import core

from . import products
from .files import point, write_vector
from .scenes import NAMES

OPTIONAL_LIBRARIES = ("sklearn", "pandas", "geopandas", "rasterio", "rioxarray")
NEED_MORE = ("architecture.md", "cluster.md")  # run by their own tests


def examples_in(text):
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def run_examples(examples, scene, folder):
    """`folder` is the working folder, and has the scene."""
    core.classify(*scene.arguments, "map.tif")
    places = [(column, row) for column in range(1, 90, 4) for row in (1, 16, 38, 58)]
    write_vector("reference.gpkg", [point(*each) for each in places], **{"class": [NAMES[x // 30] for x, _ in places]})
    for date in ("2023-06-01", "2023-06-17"):
        products.landsat(folder / "downloads", date=date)
    before, names = set(folder.iterdir()), {"core": core}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", core.ThematicaWarning)
        for example in examples:
            for library in OPTIONAL_LIBRARIES:  # such examples come last on their page
                if library in example:
                    pytest.importorskip(library)
            exec(example, names)
    return set(folder.iterdir()) > before or len(names) > 2
