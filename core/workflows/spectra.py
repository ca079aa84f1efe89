"""Mapping an image against a table of reference spectra, with no training areas."""

from __future__ import annotations

from collections.abc import Sequence

from ..classifiers import as_classifier
from ..classifiers.spectral import SpectralMatcher
from ..errors import InputError, listed
from ..feedback import Feedback, running
from ..io.image import Image, PathLike, RasterLike
from ..io.opening import open_image
from ..io.probe import typical_values
from ..io.staging import check_outputs
from ..io.vectors import Features, FeaturesLike, read_features
from ..model import Model
from ..spectra import SpectraTable
from .applying import apply_model
from .classification import Classification
from .models import model_of, with_spectra


def classify_by_spectra(
    image: RasterLike,
    spectra: FeaturesLike,
    output: PathLike,
    classifier: SpectralMatcher | str = "spectralangle",
    *,
    class_field: str | None = None,
    bands: Sequence[int] | None = None,
    mask: FeaturesLike | None = None,
    mask_raster: RasterLike | None = None,
    model: PathLike | None = None,
    confidence: PathLike | None = None,
    scores: PathLike | None = None,
    report: PathLike | None = None,
    feedback: Feedback | None = None,
) -> Classification:
    """As `classify`, by spectral angle or correlation. `spectra` is a table, such as a CSV file, with a row a spectrum.

    Its bands are columns, named as the image's or in their order.
    """
    matcher = as_classifier(classifier)
    if not isinstance(matcher, SpectralMatcher):
        raise InputError(f"{matcher.title} cannot learn from spectra alone. Use 'spectralangle' or 'correlation'.")
    with running(feedback) as feedback:
        source = spectra if isinstance(spectra, Features) else read_features(spectra, spatial=False)
        check_outputs(filter(None, (output, model, confidence, scores, report)), source.files)
        table, opened = SpectraTable.of(source.name, source.columns, class_field), open_image(image, bands, feedback)
        learnt = _model(matcher, table, opened, feedback)
        return apply_model(
            image,
            with_spectra(learnt, opened, None, feedback) if model else learnt,
            output,
            bands=[band.number for band in opened.bands],
            mask=mask,
            mask_raster=mask_raster,
            confidence=confidence,
            scores=scores,
            report=report,
            save_as=model,
            check_units=False,
            feedback=feedback,
        )


def _model(matcher: SpectralMatcher, table: SpectraTable, image: Image, feedback: Feedback) -> Model:
    """It records the image's range and not the table's, whose units do not matter to these rules."""
    names, infos = {band.number: band.name for band in image.bands}, [band.info for band in image.bands]
    chosen = table.band_columns(names, infos, image.data_band_count, image.name)
    typical = typical_values(image, feedback)
    matcher.fit_spectra(table.values(chosen, signed=typical.min() < 0), table.labels, feedback)
    pairs = [f"{table.columns[column][0]} = {name}" for column, name in zip(chosen, image.band_names)]
    feedback.info(f"Matching {len(table.rows):,} spectra of {listed(matcher.legend_.names)}.")
    feedback.info(f"The table's columns and the image's bands: {listed(pairs)}.")
    return model_of(matcher, image, typical.min(axis=1).astype(float), typical.max(axis=1).astype(float))
