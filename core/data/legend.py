"""The classes of a model or a map: their codes, names and colours, and how a raster stores them."""

from __future__ import annotations

import colorsys
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..runtime.errors import InputError, listed
from ..runtime.limits import MAX_CLASS_CODE
from .labels import Label, clean_label, label_key
from .tables import Table, Tabular

CONVENTIONAL_COLOURS = {
    "#2f6fc4": ("water", "river", "lake", "sea", "ocean"),
    "#1e6b34": ("forest", "woodland", "tree", "trees"),
    "#d1392e": ("urban", "built", "developed", "village", "settlement", "building", "buildings", "roof", "roofs"),
    "#ecc94b": ("agriculture", "crop", "crops", "cropland", "arable"),
    "#9ccc65": ("grass", "grassland", "herbaceous", "pasture", "meadow"),
    "#8a8f3c": ("shrub", "shrubland", "scrub"),
    "#c9a77c": ("bare", "soil", "sand", "sediment", "barren", "cleared"),
    "#4db6ac": ("wetland", "marsh", "swamp"),
    "#e8f1f8": ("snow", "ice", "cloud"),
    "#4c9a45": ("vegetation", "vegetated"),
    "#6e7278": ("road", "roads", "street", "streets", "asphalt", "paved", "pavement", "impervious"),
    "#35323f": ("shadow", "shadows"),
}
OTHER_COLOURS = ("#e58f2a", "#8e5bb5", "#38a9d6", "#d95f9a", "#5aa85a", "#8c5a3c", "#d8d34a", "#3d4a9e", "#808890")
GOLDEN_TURN = 0.381966  # the golden angle, as a fraction of the hue circle

UNCLASSIFIED_NAME = "Unclassified"
UNCLASSIFIED_COLOUR = "#000000"
HEX_COLOUR = re.compile("#[0-9a-fA-F]{6}")
CLUSTER_SUFFIX = re.compile(r" \(cluster [0-9]+\)$")
UNNAMED_CLUSTER = re.compile("Cluster [0-9]+")
CHANNEL_WEIGHTS = np.sqrt([2, 4, 3]) / 3  # for a distance between colours that is 1 from black to white
MAX_COLOUR_GAP, HUE_COST = 0.12, 3


class ClassStyle(NamedTuple):
    """How a layer's style shows one class: its `name`, and its `colour` as "#rrggbb"."""

    name: str
    colour: str


@dataclass(frozen=True)
class Legend(Tabular):
    """The classes of samples, a model or a map, in ascending order of code.

    Attributes:
        codes: The whole-number code of each class.
        names: The name of each class.
        colours: The colour of each class, as "#rrggbb".
        numbered: Whether the user gave names, so that Thematica chose the codes.
    """

    codes: tuple[int, ...]
    names: tuple[str, ...]
    colours: tuple[str, ...]
    numbered: bool = False
    # Codes and names that 'Merge classes' changed, each with its present code, or None if it became unclassified.
    former_labels: tuple[tuple[Label, int | None], ...] = field(default=(), compare=False, repr=False)
    classes: Legend | None = field(default=None, compare=False, repr=False)  # of clusters: those they are named after
    clustering: str = field(default="", compare=False, repr=False)  # of clusters: equal for the maps of one model

    @classmethod
    def of(cls, labels: Iterable[Label | None], styles: Mapping[Label, ClassStyle] | None = None) -> Legend:
        """The legend of these labels. Codes stay as given. Names get the unused codes from 1, in sorted order."""
        distinct = set(labels)
        by_code: dict[int, Label] = {label: label for label in distinct if isinstance(label, int)}
        texts = sorted(label for label in distinct if isinstance(label, str))
        by_code.update(zip((code for code in itertools.count(1) if code not in distinct), texts))
        codes = sorted(by_code)
        ordered = [by_code[code] for code in codes]
        styles = _styles_of(ordered, styles or {})
        names = _names(ordered, styles)
        colours = [
            styles[label].colour if label in styles else colour
            for label, colour in zip(ordered, default_colours(names))
        ]
        return cls(tuple(codes), tuple(names), tuple(colours), numbered=bool(texts))

    @classmethod
    def from_json(cls, stored: Any) -> Legend:
        """Raises ValueError, TypeError or KeyError if `stored` is not a legend."""
        codes, names, colours = (tuple(stored[key]) for key in ("codes", "names", "colours"))
        former = tuple((label, code) for label, code in stored.get("former_labels", ()))
        if not (
            len(codes) == len(names) == len(colours)
            and all(type(code) is int and abs(code) <= MAX_CLASS_CODE for code in codes)
            and list(codes) == sorted(set(codes))
            and all(isinstance(name, str) and name.encode() for name in names)
            and all(HEX_COLOUR.fullmatch(colour) for colour in colours)
            and all(type(label) in (int, str) and (code is None or type(code) is int) for label, code in former)
        ):
            raise ValueError("the classes are not valid")
        classes = cls.from_json({**stored["classes"], "classes": None}) if stored.get("classes") else None
        return cls(codes, names, colours, bool(stored["numbered"]), former, classes, str(stored.get("clustering", "")))

    def to_json(self) -> dict[str, Any]:
        optional = ("former_labels", "classes", "clustering")
        return {key: value for key, value in asdict(self).items() if key not in optional or value}

    def __len__(self) -> int:
        return len(self.codes)

    def table(self) -> Table:
        return Table(("code", "class", "colour"), self.entries())

    def find(self, label: Label | None) -> int | None:
        """The position of a class, by code or by name. A stored legend may have two spellings of one name."""
        if isinstance(label, int):
            return self.codes.index(label) if label in self.codes else None
        if label is None:
            return None
        return self.names.index(label) if label in self.names else self._only_match(label, label_key)

    def _only_match(self, name: str, key: Callable[[str], object]) -> int | None:
        alike = [position for position, own in enumerate(self.names) if key(own) == key(name)]
        return alike[0] if len(alike) == 1 else None

    def position(self, value: object, origin: str) -> int:
        """The position of a class that the user named in a setting, such as the priors, in any letter case."""
        label = clean_label(value, origin)
        position = self.find(label)
        if position is None and isinstance(label, str):
            position = self._only_match(label, str.casefold)
        if position is None:
            raise InputError(f"{origin}: there is no class '{value}'. Use one of {listed(self.names)}.")
        return position

    def positions(self, codes: np.ndarray) -> np.ndarray:
        """The position of each code. All the codes must be in the legend."""
        return np.searchsorted(self.codes, codes)

    def own_names(self) -> dict[int, str]:
        """The names, by code, of the classes that are called something other than their code."""
        return {code: name for code, name, _ in self.entries() if name != str(code)}

    def unnamed_clusters(self) -> dict[int, str]:
        """The names, by code, of the clusters that have no class. Their numbers mean nothing in any other data."""
        return {code: name for code, name, _ in self.entries() if self.clustering and UNNAMED_CLUSTER.fullmatch(name)}

    def only(self, codes: Iterable[int]) -> Legend:
        wanted = set(codes)
        return self._of_entries([entry for entry in self.entries() if entry[0] in wanted])

    def with_classes(self, names: Mapping[int, str]) -> Legend:
        """This legend with more classes, given as names by code."""
        colours = default_colours(list(names.values()), taken=self.colours)
        return self._of_entries(sorted([*self.entries(), *zip(names, names.values(), colours)]))

    def with_codes(self, codes: Iterable[int]) -> Legend:
        """This legend with those of `codes` that it lacks, each named by its digits."""
        return self.with_classes({code: str(code) for code in sorted(set(codes) - set(self.codes))})

    def recoloured(self, palette: Mapping[int, str]) -> Legend:
        return self._of_entries([(code, name, palette.get(code, colour)) for code, name, colour in self.entries()])

    def entries(self, unclassified: int | None = None) -> list[tuple[int, str, str]]:
        """Code, name and colour of each class, and then of the value for unclassified if one is given."""
        rejected = [] if unclassified is None else [(unclassified, UNCLASSIFIED_NAME, UNCLASSIFIED_COLOUR)]
        return [*zip(self.codes, self.names, self.colours), *rejected]

    def _of_entries(self, entries: Sequence[tuple[int, str, str]]) -> Legend:
        codes, names, colours = zip(*entries) if entries else ((), (), ())
        return replace(self, codes=codes, names=names, colours=colours)


@dataclass(frozen=True)
class MapCoding:
    """How a legend is stored in a raster: a data type that holds the codes, nodata and unclassified."""

    legend: Legend
    dtype: str
    nodata: int
    unclassified: int | None

    @classmethod
    def of(cls, legend: Legend, rejects: bool = False) -> MapCoding:
        """Unclassified is 0, and nodata is the limit of the type. If a class has that value, a free one is used."""
        low, high, taken = legend.codes[0], legend.codes[-1], set(legend.codes)
        ranges = (np.iinfo(name) for name in ("uint8", "uint16", "int16", "int32"))
        fit = next(r for r in ranges if r.min <= low and high <= r.max and len(legend) + 2 <= r.max - r.min + 1)
        from_extreme = itertools.count(fit.min) if fit.min else itertools.count(fit.max, -1)
        spare = (value for value in from_extreme if value not in taken)
        nodata = next(spare)
        unclassified = next(spare) if 0 in taken else 0
        return cls(legend, fit.dtype.name, nodata, unclassified if rejects else None)

    def values(self) -> np.ndarray:
        """The raster value for each position in the legend, and then for unclassified."""
        last = self.nodata if self.unclassified is None else self.unclassified
        return np.array([*self.legend.codes, last], self.dtype)

    def encode(self, decisions: np.ndarray) -> np.ndarray:
        """The raster values of positions in the legend."""
        table, consecutive = self._table
        return np.add(decisions, table[0], dtype=self.dtype, casting="unsafe") if consecutive else table.take(decisions)

    @cached_property
    def _table(self) -> tuple[np.ndarray, bool]:
        """Consecutive values are the usual case, and far faster to add than to look up."""
        used = self.values()[: len(self.legend) + (self.unclassified is not None)]
        return self.values(), bool((np.diff(used.astype(np.int64)) == 1).all())

    def entries(self) -> list[tuple[int, str, str]]:
        return self.legend.entries(self.unclassified)


def default_colours(names: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    """The conventional colour where the name suggests one, and otherwise hues that are far apart."""
    used = set(taken)
    spare = _spare_colours()
    colours = []
    for name in names:
        words = set(re.findall("[a-z]+", name.casefold()))
        conventional = (colour for colour, keywords in CONVENTIONAL_COLOURS.items() if words.intersection(keywords))
        colours.append(next(colour for colour in itertools.chain(conventional, spare) if colour not in used))
        used.add(colours[-1])
    return colours


def distinct_colours(wanted: np.ndarray, priorities: np.ndarray) -> list[str]:
    """For (n, 3) colours from 0 to 1, the nearest that can be told apart. A higher priority changes less."""
    levels = np.linspace(0, 1, 18)
    options = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(-1, 3)
    tints = options - options.mean(axis=1, keepdims=True)
    strengths = np.linalg.norm(tints, axis=1)
    needed, colours = min(MAX_COLOUR_GAP, 0.4 / len(wanted) ** (1 / 3)), [""] * len(wanted)

    def distances(colour: np.ndarray) -> np.ndarray:
        return np.linalg.norm((options - colour) * CHANNEL_WEIGHTS, axis=1)

    gaps = distances(np.array(rgb(UNCLASSIFIED_COLOUR)) / 255)
    for position in np.argsort(-priorities, kind="stable"):
        # A lighter or a stronger green still reads as vegetation, so a change of hue costs the most.
        tint = wanted[position] - wanted[position].mean()
        hue_changes = np.sqrt((strengths * np.linalg.norm(tint) - tints @ tint).clip(min=0))
        costs = distances(wanted[position]) + HUE_COST * hue_changes
        chosen = options[np.where(gaps >= min(needed, gaps.max()), costs, np.inf).argmin()]
        gaps = np.minimum(gaps, distances(chosen))
        colours[position] = "#" + np.rint(255 * chosen).astype(np.uint8).tobytes().hex()
    return colours


def cluster_name(code: int, class_name: str = "") -> str:
    """Without its `CLUSTER_SUFFIX`, the name of a cluster that has a class is the name of that class."""
    return f"{class_name} (cluster {code})" if class_name else f"Cluster {code}"


def rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:]))


def _styles_of(labels: Sequence[Label], styles: Mapping[Label, ClassStyle]) -> dict[Label, ClassStyle]:
    """The style of each label that has one, under its own spelling or else under another."""
    by_key = {label_key(label): style for label, style in styles.items()}
    return {label: styles.get(label, by_key[label_key(label)]) for label in labels if label_key(label) in by_key}


def _names(labels: Sequence[Label], styles: Mapping[Label, ClassStyle]) -> list[str]:
    """A code takes its name from the style. A name is kept, because reference data will be matched to it."""
    names = [
        (styles[label].name.strip() if isinstance(label, int) and label in styles else "") or str(label)
        for label in labels
    ]
    uses = Counter(names)
    return [
        name if uses[name] == 1 or name == str(label) else f"{name} ({label})" for name, label in zip(names, labels)
    ]


def _spare_colours() -> Iterator[str]:
    yield from OTHER_COLOURS
    for step in itertools.count():
        shade = colorsys.hsv_to_rgb(step * GOLDEN_TURN % 1, 0.45 + step * 0.23 % 0.45, 0.55 + step * 0.17 % 0.4)
        yield "#" + bytes(round(255 * channel) for channel in shade).hex()
