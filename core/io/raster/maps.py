"""Classified maps and class scores: reading and writing their class names and colours."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from urllib.parse import unquote

import numpy as np
from osgeo import gdal

from ...data.labels import Label, check_encoding
from ...data.legend import ClassStyle, Legend, MapCoding, rgb
from ...runtime.errors import InputError
from ...runtime.feedback import Feedback
from ...spatial.merging import Merging
from ..gdal_calls import element, gdal_errors, open_raster, to_text
from .attribute_table import NUMBER, Row, read_attribute_table
from .band_metadata import DIGEST_KEY, LEGEND_KEY, as_item
from .image import READ_REMEDY, Image, Raster, RasterLike, as_raster
from .opening import open_image
from .probe import typical_values

SCORE_KEY = "THEMATICA_SCORE"
SEGMENT_BAND = "Segment"  # the name of the band of segment ids


@dataclass(frozen=True)
class ClassMap:
    """A raster of classes. A map from another tool may hold codes that its legend lacks, or have an empty legend."""

    image: Image
    legend: Legend
    unclassified: int | None
    training_digest: str  # of the samples that trained it, or empty
    palette: Mapping[int, str]  # colours by value, also of values that the legend lacks

    def legend_with(self, values: Iterable[int | None]) -> Legend:
        """The legend with a class for each of these values of the map. None, for nodata, and unclassified get none."""
        codes = (value for value in values if value is not None and value != self.unclassified)
        return self.legend.with_codes(codes).recoloured(self.palette)


def open_map(raster: RasterLike, feedback: Feedback) -> ClassMap:
    source = as_raster(raster)
    image = open_image(source, None, feedback)
    if len(image.bands) > 1:
        raise InputError(f"'{image.name}' has {len(image.bands)} bands, and a map has one. Choose a classified raster.")
    refuse_segments(image)
    (legend, unclassified), palette = read_legend(source), _palette(source)
    return ClassMap(image, legend.recoloured(palette), unclassified, read_training_digest(image), palette)


def as_classes(class_map: ClassMap, feedback: Feedback) -> ClassMap:
    """A map of named clusters, read as the classes that they are named after. Any other map is returned as it is."""
    clusters, image = class_map.legend, class_map.image
    if not clusters.classes:
        return class_map
    feedback.info(f"Each named cluster of '{image.name}' is counted as its class.")
    merging, [band] = Merging.by_class(clusters, clusters.classes), image.bands
    coding = MapCoding.of(merging.legend, class_map.unclassified is not None)
    recoded = dict(zip([*clusters.codes, class_map.unclassified], coding.values()[[*merging.positions, -1]].tolist()))
    kept = [code for code in recoded if code is not None and not any(low <= code <= high for low, high in band.nodata)]
    # GDAL interpolates between the entries of a look-up table, so the values beside each code are listed as nodata.
    table = {code + step: coding.nodata for code in kept or [0] for step in (-1, 1)}
    table.update({code: recoded[code] for code in kept})
    source = element(
        "ComplexSource",
        element("SourceFilename", image.path),
        element("SourceBand", band.number),
        element("UseMaskBand", "true" if band.mask else "false"),
        element("LUT", ",".join(f"{old}:{new}" for old, new in sorted(table.items()))),
    )
    recoding = element("VRTRasterBand", element("NoDataValue", coding.nodata), source, dataType="Int32", band=1)
    path = to_text(element("VRTDataset", recoding, rasterXSize=image.grid.width, rasterYSize=image.grid.height))
    band = replace(band, number=1, dtype=coding.dtype, nodata=((coding.nodata, coding.nodata),), mask="")
    image = replace(image, path=path, bands=(band,), file_bands=(band,), alpha=(), band_count=1, strip=None)
    return ClassMap(replace(image, driver="VRT"), merging.legend, coding.unclassified, class_map.training_digest, {})


def read_training_digest(image: Image) -> str:
    with gdal_errors(f"Cannot open '{image.name}'", READ_REMEDY):
        return _band_item(open_raster(image.path), image.bands[0].number, DIGEST_KEY)


def is_classified_map(raster: RasterLike, image: Image) -> bool:
    """`image` is the opened raster. Segments are refused, because they are neither a map nor an image."""
    refuse_segments(image)
    return image.data_band_count == 1 and len(read_legend(raster)[0]) > 0


def is_own_map(image: Image) -> bool:
    """Whether Thematica wrote its classes. A mask or a cloud band from elsewhere may name its values too."""
    with gdal_errors(f"Cannot open '{image.name}'", READ_REMEDY):
        return bool(_band_item(open_raster(image.path), 1, LEGEND_KEY))


def refuse_segments(image: Image) -> None:
    if image.data_band_count == 1 and image.bands[0].description == SEGMENT_BAND and image.dtype == np.uint32:
        raise InputError(
            f"'{image.name}' holds segment ids, which are neither classes nor measurements. Use it as Segments in "
            "'Classify objects'. For the outlines and areas of the segments, ask 'Segment image' for its polygons."
        )


def read_legend(raster: RasterLike) -> tuple[Legend, int | None]:
    """The classes that a map names, and its value for unclassified pixels if it has one."""
    source = as_raster(raster)
    with gdal_errors(f"Cannot open '{source.name}'", READ_REMEDY):
        dataset = open_raster(source.path)
        stored = _band_item(dataset, 1, LEGEND_KEY)
        if not stored:
            return _legend_from_other_tool(dataset.GetRasterBand(1), source)
    try:
        parsed = json.loads(unquote(stored))
        return Legend.from_json(parsed), None if parsed["unclassified"] is None else int(parsed["unclassified"])
    except (ValueError, TypeError, KeyError) as cause:
        raise InputError(f"The class list inside '{source.name}' is damaged. Make the map again.") from cause


def attach_legend(band: gdal.Band, coding: MapCoding) -> None:
    """The metadata is stored inside a GeoTIFF. The colour table and the categories are for other programs."""
    band.SetMetadataItem(LEGEND_KEY, as_item({**coding.legend.to_json(), "unclassified": coding.unclassified}))
    entries = coding.entries()
    if coding.dtype not in ("uint8", "uint16"):
        return
    table = gdal.ColorTable()
    names = [""] * (max(code for code, _, _ in entries) + 1)
    for code, name, colour in entries:
        table.SetColorEntry(code, (*rgb(colour), 255))
        names[code] = name
    band.SetColorTable(table)
    band.SetCategoryNames(names)


def score_metadata(legend: Legend, has_probabilities: bool) -> list[dict[str, str]]:
    """Each band of scores names its class, so that a map can be made from them later."""
    kind = "probability" if has_probabilities else "distance"
    return [{SCORE_KEY: as_item({**legend.only([code]).to_json(), "kind": kind})} for code in legend.codes]


def as_probabilities(image: Image, feedback: Feedback) -> tuple[Image, Legend, np.float32]:
    """The image with its bands in the order of their classes, those classes, and the sum of a pixel's bands."""
    legend, codes = read_score_classes(image)
    image = replace(image, bands=tuple(image.bands[position] for position in np.argsort(codes)))
    return image, legend, _probability_total(image, feedback)


def read_score_classes(image: Image) -> tuple[Legend, list[int]]:
    """The classes of a raster of probabilities, and each band's code. Without metadata, codes follow band order."""
    with gdal_errors(f"Cannot open '{image.name}'", READ_REMEDY):
        dataset = open_raster(image.path)
        stored = [_band_item(dataset, band.number, SCORE_KEY) for band in image.bands]
    if not all(stored):
        codes = list(range(1, len(stored) + 1))
        return Legend.of([]).with_classes(dict(zip(codes, image.band_names))), codes
    try:
        parsed = [json.loads(unquote(text)) for text in stored]
        entries = [(each["codes"][0], each["names"][0], each["colours"][0]) for each in parsed]
        legend = Legend.from_json({**parsed[0], **dict(zip(("codes", "names", "colours"), zip(*sorted(entries))))})
    except (ValueError, TypeError, LookupError) as cause:
        raise InputError(f"The class list inside '{image.name}' is damaged. Make the raster again.") from cause
    if parsed[0].get("kind") != "probability":
        raise InputError(
            f"'{image.name}' holds distances, not probabilities. Use the classifier's map instead, with 'Majority "
            "filter' or 'Classify objects'."
        )
    return legend, [code for code, _, _ in entries]


def _probability_total(image: Image, feedback: Feedback) -> np.float32:
    """The sum of the bands of a pixel, which must be about the same everywhere."""
    values = typical_values(image, feedback)
    totals = values.sum(axis=0, dtype=np.float64)
    totals = totals[totals != 0]
    usual = np.median(totals) if len(totals) else 0
    is_constant = usual and np.mean(np.abs(totals / usual - 1) < 0.1) >= 0.99
    if len(image.bands) < 2 or values.min() < 0 or not is_constant:
        raise InputError(
            f"'{image.name}' does not hold probabilities, which have one band per class and the same sum at every "
            "pixel. Choose a classifier's Probabilities output. For a map, use 'Majority filter' or 'Classify objects'."
        )
    return np.float32(1 if abs(usual - 1) < 1e-3 else usual)


def _band_item(dataset: gdal.Dataset, number: int, key: str) -> str:
    """Older versions of GDAL give a GeoPackage's band metadata only as a domain of the dataset."""
    return dataset.GetRasterBand(number).GetMetadataItem(key) or dataset.GetMetadataItem(key, f"BAND_{number}") or ""


def _legend_from_other_tool(band: gdal.Band, source: Raster) -> tuple[Legend, int | None]:
    """From category names, as ENVI and GRASS write them, or a raster attribute table, or else the layer's style."""
    table = read_attribute_table(band, source.path)
    choices = (
        dict(enumerate(band.GetCategoryNames() or ())),
        {code: row.name for code, row in table.items()},
        {code: style.name for code, style in _own_styles(source, table).items() if style.name != str(code)},
    )
    names = next((each for each in choices if any(name.strip() for name in each.values())), {})
    names = {code: name for code, name in names.items() if name.strip() and code != band.GetNoDataValue()}
    for name in names.values():
        check_encoding(name, f"The class list of '{source.name}'")
    unclassified = next((code for code, name in names.items() if name.strip().lower() == "unclassified"), None)
    codes = sorted(set(names) - {unclassified})
    named: dict[Label, ClassStyle] = {
        code: ClassStyle(names[code], colour) for code, _, colour in Legend.of(codes).entries()
    }
    return Legend.of(codes, named), unclassified


def _own_styles(source: Raster, table: Mapping[int, Row]) -> dict[int, ClassStyle]:
    """The layer's styles, without the random colours and count labels that QGIS generates from an attribute table."""
    own = {}
    for code, (label, colour) in source.styles.items():
        row = table.get(code)
        if row and (NUMBER.fullmatch(label) or label in row.cells):
            label, colour = str(code), row.colour or colour
        own[code] = ClassStyle(label, colour)
    return own


def _palette(source: Raster) -> dict[int, str]:
    """Colours by value: from the layer's style, or else the file's colour table, or else its attribute table."""
    with gdal_errors(f"Cannot open '{source.name}'", READ_REMEDY):
        dataset = open_raster(source.path)
        band = dataset.GetRasterBand(1)
        colours, table = band.GetColorTable(), read_attribute_table(band, source.path)
        entries = [colours.GetColorEntry(code)[:3] for code in range(colours.GetCount())] if colours else []
    # GeoTIFF pads its table with black.
    stored = {code: "#" + bytes(entry).hex() for code, entry in enumerate(entries) if any(entry)}
    from_table = {code: row.colour for code, row in table.items() if row.colour}
    own = {code: style.colour for code, style in _own_styles(source, table).items()}
    return {**from_table, **stored, **own}
