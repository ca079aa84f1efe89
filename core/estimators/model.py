"""A trained method, with the bands and the image that it was trained on."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..data.bands import BandInfo
from .band_matching import NamedBand
from .base import Method
from .dataset_shift import TrainingSpectra

FORMAT_VERSION = 2


@dataclass(frozen=True)
class ModelBand:
    number: int  # in the training image, from 1
    description: str  # empty if the band had none
    minimum: float  # over the training pixels, in physical units
    maximum: float
    info: BandInfo = field(default_factory=BandInfo)

    @property
    def name(self) -> str:
        return self.named.name

    @property
    def named(self) -> NamedBand:
        return NamedBand(self.number, self.description, self.info)


@dataclass(frozen=True)
class Model:
    method: Method
    bands: tuple[ModelBand, ...]
    image_band_count: int  # of the training image, bands not used included
    smoothing: int = 0  # the radius for smoothing a classifier's probabilities
    zero_fill: bool = True  # whether undeclared zero fill is nodata
    training_digest: str = ""  # of the samples that trained it or that made its bands
    spectra: TrainingSpectra | None = None  # what the training image looked like
    version: int = FORMAT_VERSION  # of the file that it came from, which decides how images are read and checked
