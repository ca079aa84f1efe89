"""Seeded scenes of awkward sizes: few pixels, many bands, lone polygons, redundant bands and whole batches."""

from dataclasses import dataclass

import numpy as np

from .files import box, write_raster, write_vector
from .scenes import Scene

BANDS = (1, 2, 3, 5, 12, 31, 48, 100, 204)
CLASSES = (2, 2, 3, 4, 7, 16)
POLYGONS = (1, 1, 2, 3, 5)
SIDES = ((1, 1), (1, 2), (2, 2), (3, 3), (3, 6), (4, 8), (8, 8), (16, 16), (16, 32), (32, 32))
QUIRKS = ("none", "constant band", "duplicate band", "sum of bands", "flat class", "class band", "smooth", "smooth")
TYPES = ("uint8", "int16", "float32", "float64")
MAX_VALUES = 60_000


@dataclass(frozen=True)
class Shape:
    bands: int
    polygons: tuple  # for each class, the (height, width) of each of its polygons
    quirk: str = "none"
    dtype: str = "float32"
    seed: int = 0

    @classmethod
    def random(cls, seed):
        random = np.random.default_rng(seed)

        def pick(options):
            return options[random.integers(len(options))]

        while True:
            sides, bands = [pick(SIDES) for _ in range(pick((1, 1, 3)))], pick(BANDS)
            polygons = tuple(tuple(pick(sides) for _ in range(pick(POLYGONS))) for _ in range(pick(CLASSES)))
            if sum(height * width for each in polygons for height, width in each) * max(bands, 12) <= MAX_VALUES:
                return cls(bands, polygons, pick(QUIRKS), pick(TYPES), seed)

    def arrays(self):
        """(n, bands) values, classes from 1 and groups, a polygon after another."""
        sizes = [(code, height * width) for code, each in enumerate(self.polygons, 1) for height, width in each]
        codes, counts = np.transpose(sizes)
        labels = codes.repeat(counts)
        return self.values(labels), labels, np.arange(len(sizes)).repeat(counts)

    def values(self, labels, noise_seed=0):
        """(n, bands) values of well separated classes."""
        means = np.random.default_rng(self.seed).uniform(60, 190, (len(self.polygons) + 1, self.bands))
        noise = np.random.default_rng([self.seed, noise_seed]).normal(0, 4, (len(labels), self.bands))
        if self.quirk == "smooth":  # as in a hyperspectral image, where neighbouring bands are nearly the same
            noise = noise.cumsum(axis=1).cumsum(axis=1) / self.bands**1.5 + noise / 1000
        values = (means[labels] + noise).astype(self.dtype)
        if self.quirk == "flat class":
            values[labels == 1] = means[1]
        elif self.bands > 2:
            last = {
                "constant band": 7,
                "duplicate band": values[:, 0],
                "sum of bands": values[:, 0] / 2 + values[:, 1] / 2,
                "class band": labels,
            }
            values[:, -1] = last.get(self.quirk, values[:, -1])
        return values

    def write(self, folder):
        """A column of polygons for each class."""
        height, width = np.max([side for each in self.polygons for side in each], axis=0) + 1
        truth = np.arange(1, len(self.polygons) + 1).repeat(width)
        truth = np.tile(truth, (height * max(map(len, self.polygons)), 1))
        pixels = self.values(truth.ravel()).T.reshape(self.bands, *truth.shape)
        places = [(column, row, side) for column, each in enumerate(self.polygons) for row, side in enumerate(each)]
        boxes = [box(column * width, row * height, *side[::-1]) for column, row, side in places]
        training = write_vector(folder / "training.gpkg", boxes, **{"class": [place[0] + 1 for place in places]})
        return Scene(write_raster(folder / "image.tif", pixels, options=["PHOTOMETRIC=MINISBLACK"]), training, "class")


NAMED = {
    "large clean polygons": Shape(12, (((26, 26),) * 3,) * 2, dtype="uint8"),
    "polygons of one batch": Shape(4, (((16, 32),) * 2,) * 2, "duplicate band", "int16"),
    "more bands than pixels": Shape(100, (((3, 3),) * 5,) * 2),
    "one pixel per class": Shape(5, (((1, 1),),) * 3),
    "one polygon per class": Shape(3, (((4, 8),), ((2, 2),)), "constant band"),
    "one band": Shape(1, (((2, 2),) * 2, ((1, 2),)), "flat class", "uint8"),
}
