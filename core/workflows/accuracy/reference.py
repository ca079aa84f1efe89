"""Reading one or two maps under a reference layer.

Reading a map against a reference raster.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...accuracy.assessment import Assessment, Reuse
from ...accuracy.design import Design, Strata
from ...accuracy.matching import (
    NO_LABEL_CODES,
    match_reference,
    raster_labels,
    refuse_other_numbering,
    rests_on_our_numbers,
    warn_of_one_sided,
)
from ...accuracy.tally import Tally, merged
from ...data.footprints import POINT, among_places, places_of_runs
from ...data.labels import Label
from ...data.legend import Legend
from ...io.ground import Ground
from ...io.raster.class_counts import Codes, as_codes, check_class_count, count_classes
from ...io.raster.image import Image, RasterLike
from ...io.raster.maps import ClassMap, open_map
from ...io.raster.opening import aligned_to
from ...io.sampling import NO_CLASS, Sampler, describe_left_out
from ...io.vector.features import SOURCE_FEATURE, Features, FeaturesLike, as_features
from ...io.vector.rasterising import find_footprints
from ...reports.accuracy import describe_reuse
from ...runtime.errors import InputError, listed
from ...runtime.feedback import Feedback
from .reference_design import SAME_EXTENT, Coverage, DrawnPoints, check_reference_field, is_same_map

ADDED = "points added or copied after the sample was drawn"


@dataclass(frozen=True)
class Matched:
    """A map's classes and a reference's labels in one legend."""

    legend: Legend
    unclassified: int | None
    label_codes: np.ndarray
    by_code: bool  # whether the reference has only codes
    numbering: Legend | None = None  # codes that the reference may not share, if the match rests on them

    @classmethod
    def of(cls, class_map: ClassMap, codes: Sequence[int], labels: Sequence[Label], feedback: Feedback) -> Matched:
        mapped = set(codes) - {class_map.unclassified}
        legend, label_codes = match_reference(class_map.legend, mapped, labels, feedback)
        numbering = class_map.legend if rests_on_our_numbers(class_map.legend, labels) else None
        by_code = all(isinstance(label, int) for label in labels)
        return cls(legend, class_map.unclassified, np.array(label_codes), by_code, numbering)

    def tally(self, codes: np.ndarray, labels: np.ndarray, counts: np.ndarray) -> Tally:
        """From the map's codes, and positions among the reference's labels."""
        mapped = np.where(codes == self.unclassified, len(self.legend), self.legend.positions(codes))
        tally = Tally(mapped, self.legend.positions(self.label_codes)[labels], counts, self.legend.names)
        if self.by_code:
            refuse_other_numbering(tally.matrix(), self.numbering or self.legend, self.numbering is not None)
        return tally

    def wrong(self, codes: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return (codes != self.label_codes[labels]) | (codes == self.unclassified)


def on_grid_of(class_map: ClassMap, base: ClassMap, feedback: Feedback) -> ClassMap:
    return replace(class_map, image=aligned_to(class_map.image, base.image, feedback))


def ground_of(image: Image, other_crs: str, feedback: Feedback) -> Ground:
    if not (image.grid.crs or other_crs):
        feedback.warn(f"'{image.name}' has no CRS, so its units are taken for metres. Assign one for true areas.")
    return Ground(replace(image.grid, crs=image.grid.crs or other_crs))


def summed(amounts: Mapping[Codes, float], side: int) -> Counter[int]:
    """By the codes of one of the counted rasters, where all have data."""
    sums: Counter[int] = Counter()
    for codes, amount in amounts.items():
        if None not in codes:
            sums[codes[side]] += amount  # type: ignore[index, assignment]
    return sums


def strata_of(class_map: ClassMap, codes: Sequence[int], pixels: Counter[int], hectares: Counter[int]) -> Strata:
    known = {code: name for code, name, _ in class_map.legend.entries(class_map.unclassified)}
    sizes = (np.array([amounts[code] for code in codes]) for amounts in (pixels, hectares))
    return Strata([known.get(code, str(code)) for code in codes], *sizes)


def drawn_areas_error(name: str, held: str = "polygons or lines") -> InputError:
    return InputError(
        f"'{name}' holds {held}. Drawn areas are not a probability sample: their pixels had no known chance of being "
        "chosen, so they cannot be weighted to represent the map. Draw points with 'Sampling design' (samplingdesign) "
        "and label those, or use 'Accuracy assessment' without strata for unweighted figures."
    )


def sampler_of(
    images: Sequence[Image], features: Features, wanted: Iterable[bool], feedback: Feedback, repeat_points: bool = True
) -> Sampler:
    """For the pixels under some features, whatever their classes."""
    flagged = replace(features, columns={"wanted": [1 if each else None for each in wanted]})
    return Sampler(images, flagged, "wanted", feedback.quiet(), repeat_points)


def warn_of_reuse(reuse: Reuse, reference: str, map_name: str, feedback: Feedback) -> None:
    if reuse.count:
        feedback.warn(
            f"{describe_reuse(reuse, reference, map_name)} They are kept, so the accuracy is overestimated. "
            "'Split samples' sets areas aside before training."
        )


class ReferenceSamples:
    """The maps share the first one's grid, and a sample is used only where all of them have data.

    Points that were drawn in strata are weighted by their design. With `stratified`, so are points that name no
    strata, which are then taken to be a random sample of the first map's classes.
    """

    def __init__(
        self,
        maps: Sequence[ClassMap],
        reference: FeaturesLike,
        field: str,
        feedback: Feedback,
        strata: RasterLike | None = None,
        training: FeaturesLike | None = None,
        stratified: bool = False,
    ) -> None:
        self.maps, self.features, self._field = maps, as_features(reference, feedback), field
        check_reference_field(field, self.features.columns, self.features.name)
        self._strata = None if strata is None else open_map(strata, feedback)
        self._training = None if training is None else as_features(training, feedback)
        self._stratified = stratified or strata is not None
        self._rasters = [*maps, on_grid_of(self._strata, maps[0], feedback)] if self._strata else list(maps)
        self._images = [each.image for each in self._rasters]
        self._feedback = feedback.part(0, 0)  # at the progress reached so far, for the passes that only some runs need

    @property
    def files(self) -> list[str]:
        rasters = (file for image in self._images for file in image.files)
        return [*rasters, *self.features.files, *(self._training.files if self._training else ())]

    def read(self, feedback: Feedback) -> None:
        """Count the samples by part and by each map's code, so that memory does not grow with the polygons."""
        self._feedback = feedback.part(0.1, 0.1)
        labels = self._labels(feedback)
        labelled = np.array([label is not None for label in labels], bool)
        points = self._drawn_points(labelled)
        self._renumbered = self._renumbered_maps(points) if points else []
        added = labelled & (points.of_feature < 0 if points else False)
        columns = {**self.features.columns, self._field: [None if out else each for each, out in zip(labels, added)]}
        usable = replace(self.features, columns=columns)
        self.sampler = Sampler(self._images, usable, self._field, feedback.part(0.1, 0.3), repeat_points=True)
        if self._stratified:
            self._refuse_drawn_areas()
        self.sampler.check_not_cleaned()
        self._count_samples(int(added.sum()), feedback.part(0.3, 0.6))
        self._feedback = feedback.part(0.6, 1)
        self._design: Design | None = None
        self._strata_map: int | None = None  # which of the maps has the strata as its classes
        if points or self._stratified:
            self._design = self._find_design(points, feedback)
            self._design.warn_of_thin_strata(feedback)
            feedback.info(f"The points are weighted by their sampling design. The strata are {self._design.source}.")

    @cached_property
    def map_sizes(self) -> tuple[Counter[Codes], dict[Codes, float]]:
        """The pixels and hectares of each combination of the rasters' codes. This reads them whole."""
        ground = ground_of(self._images[0], self.features.crs, self._feedback)
        return count_classes(self._images, self._feedback, ground)

    def _all_codes(self, which: int) -> set[int]:
        found = {codes[which] for codes in self.map_sizes[0]}
        return {code for code in (*found, *self.maps[which].legend.codes) if code is not None}

    def _labels(self, feedback: Feedback) -> list[Label | None]:
        labels = self.features.labels(self._field, feedback)
        unlabelled = set(NO_LABEL_CODES.intersection(labels))
        for which in range(len(self.maps) if unlabelled else 0):
            unlabelled -= self._all_codes(which)
        if unlabelled:
            origin, codes = self.features.describe_field(self._field), listed(sorted(unlabelled))
            if unlabelled.issuperset(set(labels) - {None}):
                raise InputError(f"{origin} holds only {codes}, which means 'not labelled'. Enter the true classes.")
            feedback.info(f"{origin} holds {codes}, which is not a class of the map and is read as 'not labelled'.")
        return [None if label in unlabelled else label for label in labels]

    def _drawn_points(self, labelled: np.ndarray) -> DrawnPoints | None:
        points = DrawnPoints.of(self.features, labelled)
        if points is None or self._field.casefold() == "stratum":  # a forester's classes, for example
            return None
        self._on_map, self._point_codes, are_points = self._under(points, self._images)
        # Other layers can have a field named 'stratum' too.
        if not (points.sizes or self.features.find_field("map_class") or self._stratified):
            return points if are_points and self._matching_maps(points) else None
        if not are_points:
            raise InputError(
                f"'{self.features.name}' has the fields of a sampling design, which applies to points, but holds "
                "polygons or lines. Use the points that were drawn, or the centroids of these features."
            )
        return points

    def _under(self, points: DrawnPoints, images: Sequence[Image]) -> tuple[np.ndarray, list[np.ndarray], bool]:
        """The drawn features on data, labelled or not, each image's codes there, and whether all are points."""
        feedback = self._feedback.part(0, 0)
        sampler = sampler_of(images, self.features, points.of_feature >= 0, feedback)
        are_points = bool((sampler.footprints.dimensions == POINT).all())
        found = [[each.parts, *(v[0] for v in each.values)] for each in sampler.batches(feedback)] if are_points else []
        parts, *values = [np.concatenate(each) for each in zip(*found)] or [np.zeros(0, int)]
        codes = [as_codes(each, image.name) for each, image in zip(values, images)]
        return sampler.footprints.features[parts], codes, are_points

    def _matching_maps(self, points: DrawnPoints) -> dict[int, dict[int, int]]:
        """For each map whose classes are the strata at every point, the code of each stratum."""
        found = (points.codes_in(self._on_map, codes) for codes in self._point_codes[: len(self.maps)])
        return {which: codes for which, codes in enumerate(found) if codes is not None}

    def _renumbered_maps(self, points: DrawnPoints) -> list[int]:
        matching = self._matching_maps(points).items()
        return [which for which, codes in matching if any(points.values[at] != str(codes[at]) for at in codes)]

    def _refuse_drawn_areas(self) -> None:
        name = self.features.name
        if (self.sampler.footprints.dimensions != POINT).any():
            raise drawn_areas_error(name)
        if self.features.groups(None).any():
            raise drawn_areas_error(name, f"points taken from drawn areas, with a field {SOURCE_FEATURE}")

    def _count_samples(self, added: int, feedback: Feedback) -> None:
        found = [merged(columns, np.ones(len(columns[0]), np.int64)) for columns in self._columns(feedback)]
        self.left_out, name = self.sampler.left_out + Counter({NO_CLASS: -added, ADDED: added}), self.features.name
        if not found:
            raise InputError(
                f"'{name}' has no usable sample ({describe_left_out(self.left_out)}). Check that it lies on the map."
            )
        if self.left_out:
            feedback.warn(f"Left out of '{name}': {describe_left_out(self.left_out)}.")
        columns = [np.concatenate(each) for each in zip(*(columns for columns, _ in found))]
        (self.parts, *self.codes), self.counts = merged(columns, np.concatenate([counts for _, counts in found]))
        self.labels = self.sampler.part_labels[self.parts]

    def _columns(self, feedback: Feedback) -> Iterator[list[np.ndarray]]:
        seen: list[set[int]] = [set() for _ in self._images]
        places, self._trained = self._training_places(feedback.part(0, 0)), 0
        for batch in self.sampler.batches(feedback):
            if len(batch.parts):
                codes = [as_codes(values[0], image.name) for values, image in zip(batch.values, self._images)]
                for which, image in enumerate(self._images):
                    seen[which].update(np.unique(codes[which]).tolist())
                    check_class_count(seen[which], image.name)
                self._trained += int(among_places(places, batch.rows, batch.columns).sum()) if len(places) else 0
                yield [batch.parts, *codes]

    def _training_places(self, feedback: Feedback) -> np.ndarray:
        if self._training is None:
            return np.zeros(0, np.int64)
        everything = np.arange(len(self._training.ids))
        return places_of_runs(find_footprints(self._training, everything, self._images[0].grid, feedback).runs)

    def _find_design(self, points: DrawnPoints | None, feedback: Feedback) -> Design:
        if points is None:
            return self._design_of_raster(len(self._rasters) - 1, self.codes[-1], feedback)
        used, sizes = self.sampler.footprints.features[self.parts], points.sizes
        if self._strata:
            # On its own grid, because resampling could move a point into a neighbouring stratum.
            on_strata, (codes,), _ = self._under(points, [self._strata.image])
            found = points.codes_in(on_strata, codes)
            matching = {} if found is None else {len(self.maps): found}
        else:
            matching = self._matching_maps(points)
        deleted, design = np.zeros(len(sizes.drawn if sizes else points.names)), None
        area = sum(summed(self.map_sizes[1], 0).values())
        if sizes and not self._strata:
            areas = {which: summed(self.map_sizes[1], which) for which in matching}
            matching = {which: codes for which, codes in matching.items() if is_same_map(sizes, codes, areas[which])}
            coverage = Coverage.of(points, sizes, self._on_map, area, self._images[0].name, bool(matching))
            deleted = coverage.deleted(sizes)
            if coverage.exceeded or not matching:
                design = coverage.design(sizes, points.of_feature[used], self.counts, area)
                self._warn_of_unsampled(area, design, feedback)
        if design is None:
            if not matching:
                raise points.disagreement_error(self._images[-1 if self._strata else 0].name, bool(self._strata))
            which, by_stratum = min(matching.items())
            pairs = zip(points.of_feature[used].tolist(), self.codes[which].tolist())
            design = self._design_of_raster(which, np.array([by_stratum.get(*pair) for pair in pairs]), feedback)
        points.warn_of_nonresponse(self._on_map, used, deleted, feedback)
        return design

    def _design_of_raster(self, which: int, of_entry: np.ndarray, feedback: Feedback) -> Design:
        """The strata are the classes of one of the rasters, and `of_entry` has their codes."""
        pixels, hectares = (summed(amounts, which) for amounts in self.map_sizes)
        codes, name = sorted({*pixels, *of_entry.tolist()}), self._images[which].name
        outside = sum(area for found, area in self.map_sizes[1].items() if None not in found[:-1] and found[-1] is None)
        if outside and self._strata:
            feedback.warn(
                f"{outside:,.2f} ha of '{self._images[0].name}' lie in no stratum of '{name}'. "
                "The estimates do not cover them."
            )
        self._strata_map = which
        strata = strata_of(self._rasters[which], codes, pixels, hectares)
        return Design(strata, np.searchsorted(codes, of_entry), self.counts, False, f"the classes of '{name}'")

    def _warn_of_unsampled(self, area: float, design: Design, feedback: Feedback) -> None:
        outside = area - design.covered_hectares - design.uncovered_hectares
        if outside > SAME_EXTENT * area:
            feedback.warn(
                f"About {outside:,.2f} ha of '{self._images[0].name}' lie outside the area in which the points were "
                "drawn. The estimates do not cover them. Draw a new sample to assess the whole map."
            )

    def matched(self, which: int, feedback: Feedback) -> Matched:
        """A design needs every class of the map. So does the finding that no reference class is among them."""
        class_map, labels, codes = self.maps[which], self.sampler.labels, np.unique(self.codes[which]).tolist()
        legend = class_map.legend.with_codes(codes)
        if self._design or all(legend.find(label) is None for label in labels):
            codes = list(self._all_codes(which))
        matched = Matched.of(class_map, codes, labels, feedback)
        # The points may have been labelled with the codes that the map had when they were drawn.
        return replace(matched, numbering=matched.legend) if which in self._renumbered else matched

    def assessment(self, which: int, group_field: str | None, feedback: Feedback) -> Assessment:
        """Each polygon or line is a cluster, unless the group field says otherwise. Points are independent."""
        matched, design = self.matched(which, feedback), self._design
        if design:
            # A mapped class keeps its row even if no sample has it.
            kept = {*summed(self.map_sizes[0], which), *matched.label_codes[self.labels].tolist()}
            matched = replace(matched, legend=matched.legend.only(kept))
            design = replace(design, are_classes=which == self._strata_map)
            if group_field:
                feedback.info(f"The group field '{group_field}' is not used, because the points were drawn one by one.")
        tally = matched.tally(self.codes[which], self.labels, self.counts)
        if not design:
            tally = tally.in_groups(self.sampler.part_groups(group_field, point_blocks=False)[self.parts]).trimmed()
        ids = self.sampler.part_feature_ids[self.parts]
        result = Assessment(tally, self.left_out, ids, design, self._reuse(which))
        warn_of_one_sided(result.matrix, feedback)
        warn_of_reuse(result.reuse, self.features.name, self._images[which].name, feedback)
        return result

    def _reuse(self, which: int) -> Reuse:
        if self._training is not None:
            return Reuse(self._trained, int(self.counts.sum()))
        footprints = self.sampler.footprints
        parts = len(footprints.features) - footprints.parts_outside()
        return Reuse(self.sampler.reused(self.maps[which].training_digest), parts, exact=False)

    def mapped_hectares(self, names: Sequence[str]) -> np.ndarray:
        """Of the first map's classes with these names."""
        matched, areas = self.matched(0, self._feedback.quiet()), summed(self.map_sizes[1], 0)
        by_name = {name: areas[code] for code, name, _ in matched.legend.entries() if code != matched.unclassified}
        return np.array([by_name.get(name, 0) for name in names], float)


def read_reference_raster(
    class_map: ClassMap, truth: ClassMap, training: Features | None, feedback: Feedback
) -> tuple[Assessment, Matched, list[int]]:
    """The assessment, how the classes were matched, and the reference's code for each matched label."""
    pixels, _ = count_classes([class_map.image, truth.image], feedback)
    names = class_map.image.name, truth.image.name
    in_map = {*class_map.legend.codes, *(code for code, _ in pixels if code is not None)}
    (mapped, reference, counts), left_out = _usable(pixels, truth, NO_LABEL_CODES - in_map, names, feedback)
    codes, positions = np.unique(reference, return_inverse=True)
    labels = raster_labels(class_map.legend, truth.legend, codes.tolist(), feedback)
    named = replace(class_map, legend=_with_names_from(truth.legend, class_map.legend, labels))
    matched = Matched.of(named, list(in_map), labels, feedback)
    if rests_on_our_numbers(truth.legend, labels):
        matched = replace(matched, numbering=truth.legend)
    reused = _count_under(training, class_map, truth, codes, feedback.part(1, 1)) if training else 0
    reuse = Reuse(reused, int(counts.sum()))
    result = Assessment(matched.tally(mapped, positions, counts).trimmed(), left_out, reuse=reuse)
    warn_of_one_sided(result.matrix, feedback)
    warn_of_reuse(reuse, names[1], names[0], feedback)
    return result, matched, codes.tolist()


def _count_under(layer: Features, class_map: ClassMap, truth: ClassMap, codes: np.ndarray, feedback: Feedback) -> int:
    """The pixels under a layer where the map has data and the reference has one of `codes`."""
    sampler = sampler_of([class_map.image, truth.image], layer, [True] * len(layer.ids), feedback, repeat_points=False)
    return sum(int(np.isin(batch.values[1], codes).sum()) for batch in sampler.batches(feedback))


def _with_names_from(reference: Legend, legend: Legend, labels: Sequence[Label]) -> Legend:
    """A class that is matched by code, and that only the reference names, takes that name."""
    named = {code for code, name, _ in legend.entries() if name != str(code)}
    offered = ((code, name) for code, name, _ in reference.entries() if code in labels and code not in named)
    names = {code: name for code, name in offered if name not in legend.names}
    return legend.only(set(legend.codes) - set(names)).with_classes(names)


def _usable(
    pixels: Counter[Codes], truth: ClassMap, unlabelled: Collection[int], names: Sequence[str], feedback: Feedback
) -> tuple[np.ndarray, Counter[str]]:
    """Rows of the map's code, the reference's code and their count, and the pixels left out by reason."""
    left_out: Counter[str] = Counter()
    usable = []
    for (mapped, reference), count in pixels.items():
        if mapped is None:
            left_out["pixels on the map's nodata"] += count
        elif reference is None:
            left_out["pixels outside the reference or on its nodata"] += count
        elif reference == truth.unclassified:
            left_out["pixels unclassified in the reference"] += count
        elif reference in unlabelled:
            left_out[f"pixels of {reference} in the reference, which is read as 'not labelled'"] += count
        else:
            usable.append((mapped, reference, count))
    if not usable:
        raise InputError(
            f"No pixel has a class in both '{names[0]}' and '{names[1]}' ({describe_left_out(left_out)}). "
            "Check their extents and nodata values."
        )
    if left_out:
        feedback.warn(f"Left out of '{names[0]}': {describe_left_out(left_out)}.")
    return np.array(usable, np.int64).T, left_out
