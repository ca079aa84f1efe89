"""Sidecar files, such as .prj and .aux.xml: which belong to an output, and which belong to another dataset.

A namesake is another dataset with the same name but another extension, such as site.asc beside site.shp.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from osgeo import gdal, osr

from ...runtime.errors import InputError, OutputError
from ..gdal_calls import ignored_gdal_errors, open_raster, thread_options
from ..paths import DATABASES, WORKBOOKS
from ..raster.maps import read_legend
from .containers import Location, is_database, layers_in
from .overviews import OPTIONS as OVERVIEW_OPTIONS
from .styles import style_classes, style_fits, style_is_for_raster, style_text
from .temporary import closing_dataset, gdal_write_errors, target_of, written_with
from .true_colour import is_true_colour_style

# These are added to the whole file name, as in map.tif.ovr.
APPENDED = (
    *(".aux.xml", ".aux", ".ovr", ".ovr.aux.xml", ".rrd", ".msk", ".msk.ovr", ".vat.dbf", ".vat.cpg"),
    *(".hdr", ".sta", ".enp", "-wal", "-shm", "-journal"),
)
# These replace the extension, as in map.prj, so several datasets can need the same file.
PYRAMIDS = (".aux", ".rrd")
RAW = (".hdr", ".prj", ".clr", ".stx", ".sta")
SHAPEFILE_INDEXES = (".qix", ".sbn", ".sbx", ".fbn", ".fbx", ".ain", ".aih", ".idm", ".ind")
VECTOR_SIDECARS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys((".geojson", ".geojsonl", ".geojsons", ".json", ".fgb", ".kml", ".kmz", ".gpx", ".dxf"), ()),
    **dict.fromkeys(DATABASES, ()),
    **dict.fromkeys(WORKBOOKS, (".prj",)),
    ".shp": (".shx", ".dbf", ".prj", ".qpj", ".cpg", *SHAPEFILE_INDEXES),
    ".csv": (".csvt", ".prj"),
    ".gml": (".xsd", ".gfs"),
    ".tab": (".dat", ".map", ".id", ".ind"),
    ".mif": (".mid",),
}
RASTER_SIDECARS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys((".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".gif", ".bmp", ".webp", ".nc", ".vrt"), ()),
    **dict.fromkeys((".bil", ".bip", ".bsq", ".flt"), RAW),
    **dict.fromkeys((".dat", ".envi", ".raw", ".bin", ".sli", ""), (".hdr", ".sta")),
    ".img": (".ige", ".rde"),
    ".asc": (".prj",),
    ".sdat": (".sgrd", ".mgrd", ".prj"),
    ".rst": (".rdc", ".smp", ".ref"),
    ".ers": ("",),
}
# These are neither datasets nor sidecars.
DOCUMENTS = (
    *(".html", ".htm", ".pdf", ".docx", ".odt", ".txt", ".md", ".log", ".xml", ".npz", ".py", ".model3", ".zip"),
    *(".qml", ".qmd", ".qlr", ".qgz", ".qgs", ".sld", ".lyr", ".lyrx", ".bak"),
)
WORLD_FILE = re.compile(r"\.(wld|\w{2,4}w)")


@dataclass
class Changes:
    """What a commit must do to the files beside an output."""

    stale: list[Path] = field(default_factory=list)  # to remove
    backups: list[tuple[Path, Path]] = field(default_factory=list)  # to rename
    new: dict[Path, Path] = field(default_factory=dict)  # the temporary path of each new sidecar, by its final path


class Sidecars:
    """The files beside the final path of an output.

    `outputs` are the final paths of all outputs of the run. `planned` has the files that other outputs will move
    into place: the temporary path of each, by its final path.
    """

    def __init__(
        self, temporary: Path, outputs: Iterable[Path] = (), planned: Mapping[Path, Path] | None = None
    ) -> None:
        self._temporary, self._target, self._planned = temporary, target_of(temporary), planned or {}
        self._files = _files_named_like(self._target)
        same_stem = [path for path in self._files if _has_stem(path, self._target.stem)]
        pending = [path for path in outputs if path.with_suffix("") == self._target.with_suffix("")]
        parts = {suffix for path in (*same_stem, self._target) for suffix in _suffixes(path) if suffix}
        self._namesakes = [
            path
            for path in dict.fromkeys([*same_stem, *pending])
            if not (path == self._target or is_same_file(path, self._target))
            and (path in pending or _is_dataset(path, parts))
        ]

    def changes(self, is_named_layer: bool = False) -> Changes:
        """What must change beside the target. Raises `OutputError` if that would change another dataset.

        A layer that is added under a name of its own replaces none of the file's sidecars.
        """
        owner = next((each for each in self._namesakes if self._target.suffix.lower() in _suffixes(each)), None)
        if owner and self._target.exists() and self._target.suffix:
            raise self._conflict(self._target, owner)
        is_raster = _is_raster(self._temporary)
        changes = Changes()
        is_addition = is_named_layer and self._target.exists()
        if is_raster or not (is_addition or is_database(self._target)):
            changes.stale = [path for path in self._files if self._is_own(path) and path not in self._planned]
        pyramids = (path for path in self._files if path.name.casefold() == f"{self._target.stem}.aux".casefold())
        if is_raster and any(map(self._owner, pyramids)):
            _add_overviews(self._temporary)
        for source in written_with(self._temporary):
            if _suffix(source) != ".qml":
                self._place(source, changes, is_addition)
        self._refuse_inherited_crs(changes)
        if _is_spatial(self._temporary) and not is_addition:
            self._place_style(is_raster, changes)
        return changes

    def header_is_taken(self) -> bool:
        """Whether another dataset needs the .hdr or .prj file of this name."""
        return any(self._owner(self._target.with_suffix(suffix)) for suffix in (".hdr", ".prj"))

    def _is_own(self, path: Path) -> bool:
        """Whether the file is a sidecar of the dataset that the output replaces."""
        for suffix in APPENDED:
            if path.name.casefold() == (self._target.name + suffix).casefold():
                dataset = path.with_name(path.name[: -len(suffix)])
                is_journal = suffix.startswith("-") and is_database(self._target)  # SQLite may be using it
                return not is_journal and (not dataset.exists() or is_same_file(dataset, self._target))
        is_part = _has_stem(path, self._target.stem) and _suffix(path) in {*_suffixes(self._target)} - {""}
        return is_part and not self._owner(path)

    def _owner(self, sidecar: Path) -> Path | None:
        """The other dataset that reads this file, or would if it were written."""
        suffix, is_new = _suffix(sidecar), not self._target.exists()
        if suffix in PYRAMIDS and (dataset := _dependent_file(sidecar)):
            return None if is_same_file(dataset, self._target) else dataset
        if suffix in APPENDED and sidecar.with_suffix("") in self._files and sidecar.stem != self._target.name:
            return sidecar.with_suffix("")
        if not sidecar.exists():
            readers = [each for each in self._namesakes if _would_read(each, suffix)]
            if suffix == ".hdr":  # GDAL looks for it in any letter case
                return next(iter(readers), None)
        elif (is_new and suffix in (".prj", ".hdr")) or (suffix == ".hdr" and Path(f"{self._target}.hdr").exists()):
            readers = self._namesakes  # it is not the target's, and some programs write these beside any format
        else:
            readers = [each for each in self._namesakes if _reads(each, suffix)]
        # Where letter case matters, Site.prj belongs to Site.shp and not to site.shp.
        exact = [each for each in readers if each.stem == sidecar.stem or _is_named_for(sidecar, each)]
        if exact or _is_named_for(sidecar, self._target) or not sidecar.exists():
            return next(iter(exact), None)
        is_dataset = is_new and suffix in (".dbf", ".dat", "")  # these can stand alone
        return next(iter(readers), sidecar if is_dataset else None)

    def _place(self, source: Path, changes: Changes, is_addition: bool) -> None:
        """Choose the final path of a new sidecar."""
        final = self._target.with_name(source.name)
        owner = None
        if source.stem == self._target.stem:
            owner = self._owner(final) or (final if is_addition and final.exists() else None)
        if not owner and final not in self._planned:
            changes.new[final] = source
            if final.exists() and not any(is_same_file(final, path) for path in changes.stale):
                changes.stale.append(final)
        elif _suffix(final) == ".hdr" and source.read_bytes().startswith(b"ENVI"):
            changes.new[Path(f"{self._target}.hdr")] = source  # ENVI and GDAL look for this name too
        elif not (_suffix(final) == ".prj" and _same_crs(source, self._planned.get(final, final))):
            raise self._conflict(final, owner)

    def _refuse_inherited_crs(self, changes: Changes) -> None:
        """An output without a CRS must not get one from the .prj file of another dataset."""
        prj = self._target.with_suffix(".prj")
        has_none = _would_read(self._temporary, ".prj") and not self._temporary.with_suffix(".prj").exists()
        if has_none and prj.exists() and prj not in changes.stale:
            raise self._conflict(prj, self._owner(prj))

    def _conflict(self, path: Path, owner: Path | None) -> OutputError:
        other = "another output"
        if owner:
            other = "another dataset" if owner == path else f"'{owner.name}'"
        return OutputError(
            f"The output '{self._target.name}' and {other} both need the file '{path.name}'. "
            "Choose another name or folder for the output."
        )

    def _place_style(self, is_raster: bool, changes: Changes) -> None:
        """QGIS applies name.qml to every layer of every file called name.*."""
        style, source = self._target.with_suffix(".qml"), self._temporary.with_suffix(".qml")
        saved, new = _text(style), _text(source)
        sharers = self._style_sharers(is_raster)
        is_free = not any(_is_spatial(path) for path, _ in sharers)
        if style.exists():
            users = [path for path, raster in sharers if style_is_for_raster(saved) in (raster, None)]
            if is_raster and (is_true_colour_style(saved, self._target) or saved == self._generated_style()):
                changes.stale.append(style)
            elif style_fits(saved, new, is_raster):
                return
            elif not users:
                changes.backups.append((style, _backup_path(style)))
            elif is_raster and new and style_classes(saved) and self._target not in users:
                raise self._conflict(style, users[0])
            else:
                return
            is_free = not any(raster for _, raster in sharers)
        if new and is_free:
            changes.new[style] = source

    def _style_sharers(self, is_raster: bool) -> list[tuple[Path, bool]]:
        """The file of each other layer that QGIS would give the same style, and whether that layer is a raster."""
        files = [
            each for each in self._namesakes if each.stem == self._target.stem or _is_named_for(self._target, each)
        ]
        sharers = [(path, _is_raster(path)) for path in files]
        layers = layers_in(self._target)
        own = layers.name_for(Location(self._target), is_raster)
        sharers += [(self._target, name in layers.rasters) for kind in layers for name in kind if name != own]
        return sharers

    def _generated_style(self) -> str | None:
        """The style that Thematica wrote with the map that is being replaced. An edited style counts as the user's."""
        try:
            legend, unclassified = read_legend(self._target)
        except InputError:
            return None
        return style_text(self._target, legend.entries(unclassified))


def is_same_file(path: Path, other: Path) -> bool:
    try:
        return path.samefile(other)
    except OSError:
        return False


def _files_named_like(target: Path) -> list[Path]:
    """Everything whose name starts with the target's stem, in any letter case."""
    try:
        names = os.listdir(target.parent)
    except PermissionError:  # the folder cannot be listed, so the usual names are tried
        formats = [*VECTOR_SIDECARS, *RASTER_SIDECARS]
        suffixes = {*formats, *(suffix for each in formats for suffix in _suffixes(target.with_suffix(each)))}
        suffixes |= {target.suffix + suffix for suffix in APPENDED}
        names = [target.stem + suffix for suffix in suffixes]
    files = [target.with_name(name) for name in sorted(names) if name.casefold().startswith(target.stem.casefold())]
    return [path for path in files if path.is_file()]


def _suffix(path: Path) -> str:
    return path.suffix.lower()


def _has_stem(path: Path, stem: str) -> bool:
    return path.stem.casefold() == stem.casefold()


def _is_named_for(sidecar: Path, dataset: Path) -> bool:
    return is_same_file(sidecar.with_suffix(dataset.suffix), dataset)


def _suffixes(dataset: Path) -> tuple[str, ...]:
    """The extensions of the sidecars that the dataset's format can have."""
    suffix = _suffix(dataset)
    if suffix in VECTOR_SIDECARS or suffix in DOCUMENTS or _is_part(dataset):
        return VECTOR_SIDECARS.get(suffix, ())
    world_files = (f"{suffix}w", f"{suffix[:2]}{suffix[-1]}w") if suffix else ()
    # A file with an unknown extension may be a raw raster with a header. An .img file may also be one.
    own = RASTER_SIDECARS.get(suffix, (".hdr",)) + ((".hdr",) if suffix == ".img" else ())
    return (*own, *PYRAMIDS, ".wld", *world_files)


def _is_part(path: Path) -> bool:
    """Whether the extension is only used for sidecars."""
    parts = {suffix for table in (VECTOR_SIDECARS, RASTER_SIDECARS) for each in table.values() for suffix in each}
    is_known = _suffix(path) in (*parts, *PYRAMIDS, ".ovr") or WORLD_FILE.fullmatch(_suffix(path))
    return bool(is_known) and _suffix(path) not in RASTER_SIDECARS


def _is_dataset(path: Path, parts_of_others: set[str]) -> bool:
    return not (_suffix(path) in DOCUMENTS or _suffix(path) in parts_of_others or _is_part(path))


def _reads(dataset: Path, suffix: str) -> bool:
    """Whether the dataset uses an existing sidecar with this extension."""
    if (_suffix(dataset), suffix) == (".img", ".hdr"):
        return not _start(dataset).startswith("ehfa_header_tag")  # an ERDAS file has no separate header
    world_files = (dataset.with_suffix(each) for each in _suffixes(dataset) if WORLD_FILE.fullmatch(each))
    if suffix == ".prj" and any(map(Path.exists, world_files)):
        return True
    return suffix in _suffixes(dataset) and (suffix != ".prj" or _suffix(dataset) != ".csv" or _is_spatial(dataset))


def _would_read(dataset: Path, suffix: str) -> bool:
    """Whether a new sidecar would change how the dataset is read. A raw raster has its header already."""
    if suffix == ".prj":
        return _suffix(dataset) in (".shp", ".asc", ".csv") and dataset.exists() and _is_spatial(dataset)
    return suffix == ".hdr" and _suffix(dataset) in RASTER_SIDECARS and _reads(dataset, suffix)


def _is_raster(path: Path) -> bool:
    if _suffix(path) in DATABASES:
        return bool(layers_in(path).rasters)
    if _suffix(path) in (*RASTER_SIDECARS, *VECTOR_SIDECARS, *DOCUMENTS):
        return _suffix(path) in RASTER_SIDECARS
    with ignored_gdal_errors():
        return gdal.IdentifyDriverEx(str(path), gdal.OF_RASTER) is not None
    return False


def _is_spatial(path: Path) -> bool:
    """Whether QGIS can draw it. A CSV file needs a column of coordinates."""
    if _suffix(path) == ".csv":
        columns = re.findall(r"[^,;\t\"'\ufeff\r]+", _start(path).partition("\n")[0])
        return not {"x", "lon", "long", "longitude", "easting", "wkt"}.isdisjoint(map(str.strip, columns))
    return _suffix(path) in VECTOR_SIDECARS.keys() - WORKBOOKS or _is_raster(path)


def _start(path: Path) -> str:
    return _text(path, 4096).casefold()


def _text(path: Path, size: int = -1) -> str:
    """The text is empty if the file does not exist or cannot be read."""
    try:
        with path.open("rb") as file:
            return file.read(size).decode(errors="replace")
    except OSError:
        return ""


def _backup_path(style: Path) -> Path:
    names = (Path(f"{style}.bak" if number == 1 else f"{style}.{number}.bak") for number in count(1))
    return next(path for path in names if not os.path.lexists(path))


def _same_crs(prj: Path, other: Path) -> bool:
    with ignored_gdal_errors():
        first, second = osr.SpatialReference(), osr.SpatialReference()
        first.ImportFromESRI([_text(prj)])
        second.ImportFromESRI(_text(other).splitlines() or [""])
        return bool(first.IsSame(second, ["CRITERION=EQUIVALENT_EXCEPT_AXIS_ORDER_GEOGCRS"]))
    return False


def _dependent_file(pyramids: Path) -> Path | None:
    """The raster that ERDAS pyramids were built for, if it still exists."""
    with ignored_gdal_errors():
        name = open_raster(str(pyramids)).GetMetadataItem("HFA_DEPENDENT_FILE", "HFA")
        if name and (pyramids.parent / name).is_file():
            return pyramids.parent / name
    return None


def _add_overviews(temporary: Path) -> None:
    """If this raster had no overviews, GDAL would show the .aux pyramids of a namesake for it."""
    with gdal_write_errors(temporary), closing_dataset(open_raster(str(temporary))) as dataset:
        if not dataset.GetRasterBand(1).GetOverviewCount():
            with thread_options(**OVERVIEW_OPTIONS):
                dataset.BuildOverviews("NEAREST", [2])
