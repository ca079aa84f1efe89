"""Spatial features: the context and texture around each pixel, at three scales. See docs/context.md.

Every sum adds the same neighbours in the same order, wherever the pixel lies. A feature therefore does not depend on
the block, the thread or the extent of the image, as long as the pixels within `REACH` are the same.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from ..data.grid import Window
from ..data.samples import Samples, thinned_classes
from ..numerics.covariance import check_no_overflow, constant_bands_error
from ..numerics.products import tall_product
from ..runtime.errors import ModelError
from ..runtime.feedback import Feedback
from ..runtime.settings import Flag
from ..spatial.filters import trimmed

RADII = (1, 7, 31)  # of the triangular windows. Each is one less than a power of two.
REACH = RADII[-1] + 2  # texture compares a pixel's neighbours, and those are local means too
MAX_COMPONENTS, TEXTURE_COMPONENTS = 20, 3
MIN_VARIANCE = 1e-7  # of a component, as a share of the first one's. Less is rounding error.
MAX_DEVIATIONS = 50  # a component is limited to this, so that an undeclared fill value does not overflow
FOREIGN_DEVIATIONS = 8  # a pixel beyond this, such as unmasked cloud, has no weight in the context of others
TEXTURE_FLOOR, GRADIENT_FLOOR = np.float32(0.01), np.float32(1e-4)  # keep the features of a uniform area finite
COMPONENT_PIXELS, NEARBY = 8_000, 16  # the components come from so many pixels, at most so far from training pixels
TILE_SIDE, TILE_VALUES = 512, 2**23  # the features of one tile are in memory at a time
SIZE_TOLERANCE = 0.1

SPATIAL_FEATURES = Flag(
    "Use spatial features (context and texture)",
    f"Also learn from the mean values and the texture around each pixel, up to {REACH} pixels away. This helps "
    "most on high-resolution images. It needs many training areas per class, spread over the image, and can be less "
    "accurate with few. The model can then only map images with the same pixel size.",
    False,
)

# From (bands, height, width) values and their (height, width) validity, to (planes, height, width) without the halo.
Planes = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Scene(Protocol):
    """The image around the training pixels."""

    @property
    def extent(self) -> Window: ...

    @property
    def pixel_size(self) -> np.ndarray:
        """The width and height of a pixel in metres, or 0 if they are unknown."""

    def at(self, rows: np.ndarray, columns: np.ndarray, planes: Planes, halo: int, feedback: Feedback) -> np.ndarray:
        """The (n, planes) results at these pixels. A row is NaN at nodata."""


@dataclass(frozen=True)
class SpatialFeatures:
    """The principal components of the bands, their local means, and the texture of the first few."""

    centre: np.ndarray
    projection: np.ndarray  # gives components with a variance of 1
    variances: np.ndarray  # of the components before that scaling
    pixel_size: np.ndarray

    stored: ClassVar[dict[str, str]] = {
        "centre": "float: bands",
        "projection": "float: components, bands",
        "variances": "float: components",
        "pixel_size": "float: sides",
    }

    def __post_init__(self) -> None:
        if not 1 <= self.components <= MAX_COMPONENTS or len(self.pixel_size) != 2 or self.variances.min() <= 0:
            raise ValueError("the spatial features are not valid")

    @classmethod
    def fit(cls, samples: Samples, scene: Scene, feedback: Feedback) -> SpatialFeatures:
        """The components of training pixels and of pixels near them. Distant cloud or sea does not change them."""
        generator = np.random.default_rng(0)
        chosen = thinned_classes(samples, COMPONENT_PIXELS // 4 // len(samples.legend) + 1, generator)
        rows, columns = nearby(samples.take(chosen), COMPONENT_PIXELS, scene.extent, generator)
        around = scene.at(rows, columns, lambda values, valid: values, 0, feedback)
        values = np.vstack([samples.values[chosen], around[np.isfinite(around).all(axis=1)]])
        offsets = values - values[0]  # so that a constant band has a deviation of exactly 0
        deviations = check_no_overflow(offsets.std(axis=0))
        if not deviations.any():
            raise constant_bands_error()
        gains = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 0)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(offsets * gains, rowvar=False)))
        kept = np.flatnonzero(variances > MIN_VARIANCE * variances[-1])[::-1][:MAX_COMPONENTS]
        variances, axes = variances[kept], axes[:, kept].T
        axes *= np.sign(axes @ np.linspace(2, 1, len(gains)))[:, None]  # LAPACK's signs are arbitrary
        projection = axes * gains / np.sqrt(variances)[:, None]
        return cls(values[0] + offsets.mean(axis=0), projection, variances, scene.pixel_size)

    @property
    def components(self) -> int:
        return len(self.projection)

    @property
    def count(self) -> int:
        """The number of features, including the components."""
        return self.components + len(self.context_names())

    def context_names(self) -> list[str]:
        """The names of the features that follow the components."""
        numbers = range(1, self.components + 1)
        return [
            *(f"Mean of PC{number} within {radius} px" for radius in RADII for number in numbers),
            *(f"Texture of PC{each} within {radius} px" for radius in RADII for each in numbers[:TEXTURE_COMPONENTS]),
            *(f"Edge alignment within {radius} px" for radius in RADII[1:]),
        ]

    def check_pixel_size(self, size: np.ndarray, image_name: str) -> None:
        if size.all() and self.pixel_size.all() and (np.abs(size / self.pixel_size - 1) > SIZE_TOLERANCE).any():
            trained, given = ("{:.4g} x {:.4g} m".format(*each) for each in (self.pixel_size, size))
            raise ModelError(
                f"The model uses spatial features of pixels of {trained}, and the pixel size of '{image_name}' is "
                f"{given}. Resample the image to {trained} with 'Warp', or train on this image."
            )

    def tiles(self, shape: Sequence[int], planes: int) -> Iterator[Window]:
        """Nearly equal parts of a block, small enough to hold the features and so many other `planes` of one."""
        side = np.clip(int((TILE_VALUES / (self.count + planes)) ** 0.5), 2 * REACH, TILE_SIDE)
        height, width = (-(-length // -(-length // int(side))) for length in shape)
        return Window(0, 0, shape[1], shape[0]).tiles(width, height)

    def project(self, pixels: np.ndarray) -> np.ndarray:
        """The float32 components of (bands, n) pixels."""
        components = np.empty((self.components, pixels.shape[1]), np.float32)
        step = max(512, 2**16 // len(pixels) // 512 * 512)
        for start in range(0, pixels.shape[1], step):
            centred = pixels[:, start : start + step].astype(np.float64)
            centred -= self.centre[:, None]
            components[:, start : start + step] = tall_product(self.projection, centred)
        return np.clip(components, -MAX_DEVIATIONS, MAX_DEVIATIONS, out=components)

    def planes(self, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """The (count, height, width) float32 features, without the halo of `REACH`. Nodata has no weight in them."""
        count, textured = self.components, min(self.components, TEXTURE_COMPONENTS)
        features = np.empty((self.count, *trimmed(valid, REACH).shape), np.float32)
        means = features[count : count * (1 + len(RADII))].reshape(len(RADII), count, *features.shape[1:])
        textures = features[count * (1 + len(RADII)) : 1 - len(RADII)].reshape(len(RADII), textured, *means.shape[2:])
        components = self.project(values.reshape(len(values), -1)).reshape(count, *valid.shape)
        features[:count] = trimmed(components, REACH)
        np.copyto(features[:count], 0, where=~trimmed(valid, REACH))
        windows = _Windows(valid & (np.abs(components).max(axis=0) < FOREIGN_DEVIATIONS))
        for position, plane in enumerate(components):
            windows.clear_nodata(plane)
            windows.means(plane, means[:, position])
            if position < textured:
                smooth = windows.nearest_mean(plane)
                windows.means(windows.clear_nodata(np.abs(trimmed(plane, 1) - smooth)), textures[:, position])
                if not position:
                    _edge_alignment(smooth, windows, features[1 - len(RADII) :])
        textures += TEXTURE_FLOOR
        np.log(textures, out=textures)
        return features

    def at(self, rows: np.ndarray, columns: np.ndarray, scene: Scene, feedback: Feedback) -> np.ndarray:
        """The (n, count) features of some pixels of the scene."""
        return scene.at(rows, columns, self.planes, REACH, feedback)


def nearby(samples: Samples, count: int, extent: Window, generator: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The rows and columns of random pixels near the samples."""
    chosen, shifts = generator.integers(len(samples), size=count), generator.integers(-NEARBY, NEARBY + 1, (2, count))
    rows, columns = samples.rows[chosen] + shifts[0], samples.columns[chosen] + shifts[1]
    inside = extent.contains(rows, columns)
    return rows[inside], columns[inside]


class _Windows:
    """Means of the valid pixels in triangular windows. A plane may have lost a margin, and must be 0 at nodata."""

    def __init__(self, valid: np.ndarray) -> None:
        self._valid, self._complete = valid, valid.all()
        self._nearest: np.ndarray | np.float32 = np.float32(1 / 16)
        self._scales: list[np.ndarray | np.float32] = [np.float32(1 / (radius + 1) ** 4) for radius in RADII]
        if not self._complete:
            weights = valid.astype(np.float32)
            self._nearest = 1 / np.maximum(_widened(weights, 1), 1)
            self._scales = [1 / np.maximum(sums, 1) for sums in self._sums(weights)]

    def clear_nodata(self, plane: np.ndarray) -> np.ndarray:
        if not self._complete:
            np.copyto(plane, 0, where=~trimmed(self._valid, (len(self._valid) - len(plane)) // 2))
        return plane

    def nearest_mean(self, plane: np.ndarray) -> np.ndarray:
        """The mean within one pixel of a whole plane, which loses a margin of 1."""
        return _widened(plane, 1) * self._nearest

    def means(self, plane: np.ndarray, out: np.ndarray) -> None:
        """Fill `out` with the means for the largest of the `RADII`, as many as it has planes."""
        for sums, scale, mean in zip(self._sums(plane)[::-1], self._scales[::-1], out[::-1]):
            np.multiply(sums, scale, out=mean)

    def _sums(self, plane: np.ndarray) -> list[np.ndarray]:
        found, radius, height = [], 0, len(self._valid) - 2 * REACH
        while radius < RADII[-1]:
            plane, radius = _widened(plane, radius + 1), 2 * radius + 1
            if radius in RADII:
                found.append(trimmed(plane, (len(plane) - height) // 2))
        return found


def _widened(plane: np.ndarray, step: int) -> np.ndarray:
    """Sums with the weights 1, 2, 1 at this spacing, on both axes. Steps of 1, 2, 4, ... make a triangular window."""
    for _ in range(2):
        plane = plane[step:] + plane[:-step]
    # numpy adds one long row twice as fast as many short ones. The sums that span two rows are cut off.
    line = plane.ravel()
    pairs = line[step:] + line[:-step]
    np.add(pairs[step:], pairs[:-step], out=line[: -2 * step])
    return line.reshape(plane.shape)[:, : -2 * step]


def _edge_alignment(smooth: np.ndarray, windows: _Windows, out: np.ndarray) -> None:
    """The coherence of the structure tensor: 1 where all edges are parallel, as along a road, and 0 where none are."""
    across = windows.clear_nodata(smooth[1:-1, 2:] - smooth[1:-1, :-2])
    down = windows.clear_nodata(smooth[2:, 1:-1] - smooth[:-2, 1:-1])
    horizontal, vertical, mixed = tensor = np.empty((3, *out.shape), np.float32)
    for (first, second), means in zip(((across, across), (down, down), (across, down)), tensor):
        windows.means(first * second, means)
    np.sqrt(np.square(horizontal - vertical) + 4 * np.square(mixed), out=out)
    out /= horizontal + vertical + GRADIENT_FLOOR
