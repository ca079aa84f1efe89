"""Reading one or two maps under a reference layer, and applying the sampling design of its points."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from ...accuracy.assessment import Assessment, Reuse
from ...accuracy.design import Design, NonResponse
from ...accuracy.matching import (
    NO_LABEL_CODES,
    OTHER_NUMBERING,
    former_codes,
    match_reference,
    refuse_other_numbering,
    uses_generated_codes,
    warn_of_one_sided,
)
from ...accuracy.tally import Tally, merged
from ...accuracy.zone_estimates import ZoneEstimates, estimate_zones
from ...data.class_areas import NODATA
from ...data.footprints import POINT, among_places, places_of_runs
from ...data.grid import Window
from ...data.labels import Label
from ...data.legend import Legend, MapCoding
from ...data.responses import UNSURE_WORDS, unsure_words, word_of
from ...io.ground import Ground
from ...io.layers import LayerLike, as_features
from ...io.output.rasters import RasterOutput, pass_feedback, write_results
from ...io.raster.class_counts import as_codes, check_class_count, count_in_zones
from ...io.raster.engine import Layout
from ...io.raster.image import Image, RasterLike
from ...io.raster.maps import ClassMap, as_classes, open_map
from ...io.raster.opening import aligned_to, on_one_grid
from ...io.sampling import NO_CLASS, Sampler, describe_left_out
from ...io.vector.features import SOURCE_FEATURE, Features
from ...io.vector.provenance import map_polygon_fields
from ...io.vector.rasterising import find_footprints
from ...io.vector.zones import Zones
from ...runtime.errors import InputError, listed
from ...runtime.feedback import Feedback
from ..deliver.areas import measure_zones
from .reference_design import EXTENT_TOLERANCE, Coverage, DrawnPoints, MapSizes, check_reference_field, is_same_map

ADDED = "points added or copied after the sample was drawn"
UNSURE = "features marked as unsure"
ERROR_MAP_CODING = MapCoding.of(Legend((0, 1), ("Right", "Wrong"), ("#cfe0ee", "#d1392e")))


class ReferenceData:
    """One or two maps and their reference layer, opened but not yet read.

    `maps` are on one grid, with the finer map first. `rasters` are the maps, followed by the strata if there are any.
    With `stratified`, points without strata are treated as a random sample of the first map's classes.
    """

    def __init__(
        self,
        classified: Sequence[RasterLike],
        reference: LayerLike,
        field: str | None,
        strata: RasterLike | None,
        training: LayerLike | None,
        feedback: Feedback,
        stratified: bool = False,
    ) -> None:
        maps = open_maps(classified, feedback)
        self.map_names = [each.image.name for each in maps]  # in the order in which they were given
        self.features = as_features(reference, feedback, maps[0].image)
        self.field = self.features.class_field(field)
        check_reference_field(self.field, self.features.columns, self.features.name)
        self.training = None if training is None else as_features(training, feedback, maps[0].image)
        self.strata = None if strata is None else open_maps([strata], feedback)[0]
        self.stratified = stratified or strata is not None
        self.is_swapped = _is_finer(maps[-1], maps[0])  # On the coarser grid, detail would be lost.
        base, *others = maps[::-1] if self.is_swapped else maps
        self.maps = [base, *(on_grid_of(each, base, feedback) for each in others)]
        self.rasters = [*self.maps, on_grid_of(self.strata, base, feedback)] if self.strata else self.maps
        self.images = [each.image for each in self.rasters]
        self._sizes: MapSizes | None = None

    @property
    def files(self) -> list[str]:
        rasters = (file for image in self.images for file in image.files)
        return [*rasters, *self.features.files, *(self.training.files if self.training else ())]

    def sizes(self, feedback: Feedback) -> MapSizes:
        """The first call reads the whole rasters, which only some runs need."""
        if self._sizes is None:
            self._sizes = MapSizes(self.rasters, self.features.crs, feedback)
        return self._sizes

    def labels(self, feedback: Feedback) -> tuple[list[Label | None], np.ndarray]:
        """The class of each feature, and whether it is marked as unsure.

        The word 'unsure' and a code such as -1 become None, unless a map has that class.
        """
        labels = self.features.labels(self.field, feedback)
        words = unsure_words(name for each in self.maps for name in each.legend.names)
        given = zip(labels, map(word_of, self.features.column(self.field)))
        unsure = np.array([word in (UNSURE_WORDS if label is None else words) for label, word in given], bool)
        labels = [None if is_unsure else label for label, is_unsure in zip(labels, unsure)]
        if unsure.any() and all(label is None for label in labels):
            raise InputError(f"{self.features.describe_field(self.field)} holds only 'unsure'. Enter the true classes.")
        unlabelled = set(NO_LABEL_CODES.intersection(labels))
        if unlabelled:
            for which in range(len(self.maps)):
                unlabelled -= self.sizes(feedback).all_codes(which)
        if unlabelled:
            origin, codes = self.features.describe_field(self.field), listed(sorted(unlabelled))
            if unlabelled.issuperset(set(labels) - {None}):
                raise InputError(f"{origin} holds only {codes}, which means 'not labelled'. Enter the true classes.")
            feedback.info(f"{origin} holds {codes}, which is not a class of the map and is read as 'not labelled'.")
        return [None if label in unlabelled else label for label in labels], unsure


class ReferenceSamples:
    """The reference samples where all maps have data.

    They are counted by feature part and by each raster's code, so that memory does not grow with the polygons.
    """

    def __init__(self, data: ReferenceData, feedback: Feedback) -> None:
        preparing, locating, counting, self._weighting = feedback.parts([1, 2, 3, 4])
        self._data, features = data, data.features
        labels, unsure = data.labels(preparing.part(0, 0))
        labelled = np.array([label is not None for label in labels], bool)
        self._finder = _DesignFinder(data, labelled, unsure, preparing.part(0, 0))
        added = labelled & self._finder.added_features()
        usable = [None if is_added else label for label, is_added in zip(labels, added)]
        features = replace(features, columns={**features.columns, data.field: usable})
        self._sampler = Sampler(data.images, features, data.field, locating, repeat_points=True)
        if data.stratified:
            self._refuse_drawn_areas()
        self._sampler.check_not_cleaned()
        self._count({ADDED: int(added.sum()), UNSURE: int(unsure.sum())}, counting)
        used = self._sampler.footprints.features[self._parts]
        self._design = self._finder.design(used, self._codes, self._counts, self._weighting)

    def assess(self, which: int, group_field: str | None, feedback: Feedback) -> Assessment:
        """Each polygon or line is a cluster, unless a group field is given. Points are independent."""
        match, design = self._match(which, feedback), self._design
        if design:
            # A mapped class keeps its row even if no sample has it.
            mapped = self._data.sizes(self._weighting).pixels(which)
            match = replace(match, legend=match.legend.only({*mapped, *match.label_codes[self._labels].tolist()}))
            design = replace(design, are_classes=which == self._finder.strata_raster)
            if group_field:
                feedback.info(f"The group field '{group_field}' is not used, because the points were drawn one by one.")
        tally = match.tally(self._codes[which], self._labels, self._counts)
        if not design:
            tally = tally.in_groups(self._sampler.part_groups(group_field, point_blocks=False)[self._parts]).trimmed()
        ids = self._sampler.part_feature_ids[self._parts]
        result = Assessment(tally, self._left_out, ids, design, self._reuse(which))
        self._check_not_from_map(result, which, feedback)
        warn_about(result, self._data.features.name, self._data.images[which].name, feedback)
        return result

    def mapped_hectares(self, names: Sequence[str]) -> np.ndarray:
        """The areas of the first map's classes with these names."""
        match, areas = self._match(0, self._weighting.quiet()), self._data.sizes(self._weighting).hectares(0)
        by_name = {name: areas[code] for code, name, _ in match.legend.entries() if code != match.unclassified}
        return np.array([by_name.get(name, 0) for name in names], float)

    def zone_estimates(
        self, assessment: Assessment, zones: Zones, names: Sequence[object], feedback: Feedback
    ) -> ZoneEstimates:
        """For the first map. A point is in the zones that have its pixel."""
        data, design, which = self._data, cast(Design, assessment.design), self._finder.strata_raster
        measuring, stratifying, estimating = feedback.parts([1, 1 if which else 0, 1])
        sizes = data.sizes(self._weighting)
        class_map = replace(data.maps[0], legend=self._match(0, feedback.quiet()).legend)
        mapped, counts = measure_zones(class_map, data.images[1:], zones, names, sizes.ground, measuring), None
        if which is not None:
            counts = count_in_zones(data.images[::-1], zones, sizes.ground, stratifying) if which else mapped.counts
            counts = counts.only(counts.codes != NODATA)
            counts = counts._replace(codes=np.searchsorted(self._finder.strata_codes, counts.codes))
        runs = self._sampler.footprints.runs
        places = runs[np.searchsorted(runs["part"], self._parts)]
        entries = zones.containing(places["row"], places["start"], estimating)
        return estimate_zones(assessment.tally, design, mapped, entries, counts, estimating)

    def write_error_map(self, path: Path, feedback: Feedback) -> None:
        """Pixels without a sample are nodata. A pixel with several points is an error if any of them disagrees."""
        image, outputs = self._data.images[0], [RasterOutput.for_map(path, ERROR_MAP_CODING)]
        match = self._match(0, feedback.quiet())

        def blocks() -> Iterator[tuple[Window, list[np.ndarray]]]:
            for batch in self._sampler.batches(pass_feedback(outputs, feedback)):
                if len(batch.parts):
                    window = Window.around(batch.rows, batch.columns)
                    rows, columns = batch.rows - window.row, batch.columns - window.column
                    wrong = match.wrong(batch.values[0][0], self._sampler.part_labels[batch.parts])
                    errors = np.full(window.shape, ERROR_MAP_CODING.nodata, ERROR_MAP_CODING.dtype)
                    errors[rows, columns] = 0
                    errors[rows[wrong], columns[wrong]] = 1
                    yield window, [errors]

        write_results(blocks(), image.grid, Layout.of([image]), outputs, feedback)

    def _check_not_from_map(self, result: Assessment, which: int, feedback: Feedback) -> None:
        """Polygons of a map may have been corrected by hand, so they are refused only if they equal the map."""
        features, field, map_name = self._data.features, self._data.field, self._data.images[which].name
        if not map_polygon_fields(features.columns, field):
            return
        origin = f"{features.describe_field(field)} seems to come from 'Map to polygons' or 'Classify objects'"
        remedy = "Draw points with 'Sampling design' and label them."
        if result.matrix.correct.sum() == result.matrix.total:
            raise InputError(f"{origin}, and equals '{map_name}' everywhere. A map cannot test itself. {remedy}")
        feedback.warn(
            f"{origin}. Unless you checked every polygon, the figures show the agreement of two maps, and not the "
            f"accuracy of '{map_name}'. {remedy}"
        )

    def _refuse_drawn_areas(self) -> None:
        features = self._data.features
        if (self._sampler.footprints.dimensions != POINT).any():
            raise drawn_areas_error(features.name)
        if features.groups(None).any():
            raise drawn_areas_error(features.name, f"points taken from drawn areas, with a field {SOURCE_FEATURE}")

    def _count(self, unused: dict[str, int], feedback: Feedback) -> None:
        """Set the entries: their feature parts, raster codes, labels and numbers of samples.

        `unused` counts, by reason, the features whose label was removed.
        """
        batches = [merged(columns, np.ones(len(columns[0]), np.int64)) for columns in self._read_batches(feedback)]
        self._left_out = self._sampler.left_out + Counter({NO_CLASS: -sum(unused.values()), **unused})
        name, reasons = self._data.features.name, describe_left_out(self._left_out)
        if not batches:
            raise InputError(f"'{name}' has no usable sample ({reasons}). Check that it lies on the map.")
        if self._left_out:
            feedback.warn(f"Left out of '{name}': {reasons}.")
        batch_columns, batch_counts = zip(*batches)
        columns = [np.concatenate(each) for each in zip(*batch_columns)]
        (self._parts, *self._codes), self._counts = merged(columns, np.concatenate(batch_counts))
        self._labels = self._sampler.part_labels[self._parts]

    def _read_batches(self, feedback: Feedback) -> Iterator[list[np.ndarray]]:
        """Each sample's feature part and its code in each raster. This also counts the samples on training pixels."""
        images = self._data.images
        seen: list[set[int]] = [set() for _ in images]
        training = self._training_places(feedback.part(0, 0))
        self._on_training = 0
        for batch in self._sampler.batches(feedback):
            if len(batch.parts):
                codes = [as_codes(values[0], image.name) for values, image in zip(batch.values, images)]
                for which, image in enumerate(images):
                    seen[which].update(np.unique(codes[which]).tolist())
                    check_class_count(seen[which], image.name)
                if len(training):
                    self._on_training += int(among_places(training, batch.rows, batch.columns).sum())
                yield [batch.parts, *codes]

    def _training_places(self, feedback: Feedback) -> np.ndarray:
        training = self._data.training
        if training is None:
            return np.zeros(0, np.int64)
        footprints = find_footprints(training, np.arange(len(training.ids)), self._data.images[0].grid, feedback)
        return places_of_runs(footprints.runs)

    def _match(self, which: int, feedback: Feedback) -> ClassMatch:
        class_map, labels, codes = self._data.maps[which], self._sampler.labels, np.unique(self._codes[which]).tolist()
        legend = class_map.legend.with_codes(codes)
        # All classes of the map are needed for a design, and before reporting that no reference class is in the map.
        if self._design or all(legend.find(label) is None for label in labels):
            codes = list(self._data.sizes(self._weighting).all_codes(which))
        match = ClassMatch.of(class_map, codes, labels, feedback)
        # The points may have been labelled with the codes that the map had when they were drawn.
        return replace(match, doubtful_codes=match.legend) if which in self._finder.renumbered_maps() else match

    def _reuse(self, which: int) -> Reuse:
        if self._data.training is not None:
            return Reuse(self._on_training, int(self._counts.sum()))
        footprints = self._sampler.footprints
        parts = len(footprints.features) - footprints.parts_outside()
        return Reuse(self._sampler.reused(self._data.maps[which].training_digest), parts, exact=False)


@dataclass(frozen=True)
class ClassMatch:
    """The classes of a map and the labels of a reference, in one legend."""

    legend: Legend
    unclassified: int | None
    labels: Sequence[Label]  # of the reference
    label_codes: np.ndarray  # the code of each label in `legend`
    doubtful_codes: Legend | None = None  # set if the match depends on codes that the reference may not share

    @classmethod
    def of(cls, class_map: ClassMap, codes: Sequence[int], labels: Sequence[Label], feedback: Feedback) -> ClassMatch:
        mapped = set(codes) - {class_map.unclassified}
        legend, label_codes = match_reference(class_map.legend, mapped, labels, feedback)
        doubtful_codes = class_map.legend if uses_generated_codes(class_map.legend, labels) else None
        return cls(legend, class_map.unclassified, labels, np.array(label_codes), doubtful_codes)

    def tally(self, codes: np.ndarray, labels: np.ndarray, counts: np.ndarray) -> Tally:
        """`codes` are the map's values, and `labels` are positions among the reference labels."""
        self._refuse_former_labels(codes, labels, counts)
        mapped = np.where(codes == self.unclassified, len(self.legend), self.legend.positions(codes))
        tally = Tally(mapped, self.legend.positions(self.label_codes)[labels], counts, self.legend.names)
        if all(isinstance(label, int) for label in self.labels):
            refuse_other_numbering(tally.matrix(), self.doubtful_codes or self.legend, self.doubtful_codes is not None)
        return tally

    def wrong(self, codes: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return (codes != self.label_codes[labels]) | (codes == self.unclassified)

    def _refuse_former_labels(self, codes: np.ndarray, labels: np.ndarray, counts: np.ndarray) -> None:
        """Stop if the labels that 'Merge classes' changed agree better with the map in their former meaning."""
        changed, agreeing_now, agreeing_before = [], 0, 0
        for position, former in enumerate(former_codes(self.legend, self.labels)):
            code = int(self.label_codes[position])
            others = [self.unclassified if each is None else each for each in former - {code}]
            # A class that only became unclassified is still a true class, and its samples are errors.
            if others and (former != {None} or (codes == code).any()):
                own = labels == position
                changed.append(self.labels[position])
                agreeing_now += counts[own & (codes == code)].sum()
                agreeing_before += max(counts[own & (codes == other)].sum() for other in others)
        if agreeing_before > agreeing_now:
            raise InputError(
                f"{OTHER_NUMBERING}. 'Merge classes' changed the meaning of {listed(changed)} in the map, and the "
                "reference fits the former meaning better. Make the same changes in the reference, or assess the map "
                "from before the merge."
            )


def open_maps(rasters: Sequence[RasterLike], feedback: Feedback) -> list[ClassMap]:
    """A bare array takes the grid of the first map that has one."""
    maps = [as_classes(open_map(each, feedback), feedback) for each in rasters]
    images = on_one_grid([each.image for each in maps])
    return [replace(class_map, image=image) for class_map, image in zip(maps, images)]


def on_grid_of(class_map: ClassMap, base: ClassMap, feedback: Feedback) -> ClassMap:
    return replace(class_map, image=aligned_to(class_map.image, base.image, feedback))


def sampler_of(
    images: Sequence[Image], features: Features, wanted: Iterable[bool], feedback: Feedback, repeat_points: bool = True
) -> Sampler:
    """A sampler of the pixels under the wanted features, whatever their classes."""
    flagged = replace(features, columns={"wanted": [1 if each else None for each in wanted]})
    return Sampler(images, flagged, "wanted", feedback.quiet(), repeat_points)


def warn_about(result: Assessment, reference: str, map_name: str, feedback: Feedback) -> None:
    """Warn about classes that only one side has, and about reference samples that also trained the map."""
    warn_of_one_sided(result.matrix, feedback)
    if result.reuse.count:
        feedback.warn(
            f"{result.reuse.describe(reference, map_name)} They are included, so the accuracy is overestimated. "
            "Use 'Split samples' before training to reserve areas for validation."
        )


def drawn_areas_error(name: str, content: str = "polygons or lines") -> InputError:
    return InputError(
        f"'{name}' holds {content}. Drawn areas are not a probability sample: their pixels were not selected with a "
        "known probability, so they cannot be weighted to represent the map. Draw points with 'Sampling design' "
        "(samplingdesign) and label them, or use 'Accuracy assessment' without strata for unweighted figures."
    )


class _DesignFinder:
    """Finds the sampling design of reference points, from their fields, from a raster of strata, or from the map."""

    def __init__(self, data: ReferenceData, labelled: np.ndarray, unsure: np.ndarray, feedback: Feedback) -> None:
        self._data, self._labelled, self._unsure = data, labelled, unsure
        self._on_map = np.zeros(0, int)  # the drawn features that lie on data, labelled or not
        self._matching: dict[int, dict[int, int]] = {}  # each stratum's code, for each map whose classes are the strata
        self._points = self._drawn_points(labelled, feedback)
        self.strata_raster: int | None = None  # the raster whose classes `design` used as the strata
        self.strata_codes: Sequence[int] = ()  # their codes in that raster

    def added_features(self) -> np.ndarray | bool:
        """Which features were added after the points were drawn."""
        return self._points.of_feature < 0 if self._points else False

    def renumbered_maps(self) -> list[int]:
        """The maps whose classes are the strata, but with other codes than when the points were drawn."""
        if self._points is None:
            return []
        original = self._points.values
        return [
            which
            for which, codes in self._matching.items()
            if any(original[stratum] != str(code) for stratum, code in codes.items())
        ]

    def design(
        self, features: np.ndarray, codes: Sequence[np.ndarray], counts: np.ndarray, feedback: Feedback
    ) -> Design | None:
        """The design of entries that have these features, raster codes and counts. None means equal weights."""
        if self._points:
            design = self._design_of_points(self._points, features, codes, counts, feedback)
        elif self._data.stratified:
            design = self._design_of_raster(len(codes) - 1, codes[-1], counts, feedback)
            design = replace(design, nonresponse=self._nonresponse_by_raster(design, codes[-1], feedback))
        else:
            return None
        if design.nonresponse and design.nonresponse.missing.any():
            feedback.warn(design.nonresponse.describe())
        else:
            design = replace(design, nonresponse=None)
        design.warn_of_thin_strata(feedback)
        feedback.info(f"The points are weighted by their sampling design. The strata are {design.source}.")
        return design

    def _drawn_points(self, labelled: np.ndarray, feedback: Feedback) -> DrawnPoints | None:
        data = self._data
        points = DrawnPoints.of(data.features, labelled)
        if points is None or data.field.casefold() == "stratum":  # A user's own class field can have this name.
            return None
        self._on_map, codes, are_points = self._read_under(points.of_feature >= 0, data.images, feedback)
        for which, map_codes in enumerate(codes[: len(data.maps)]):
            by_stratum = points.codes_in(self._on_map, map_codes)
            if by_stratum is not None:
                self._matching[which] = by_stratum
        # Layers from other sources can also have a field named 'stratum'.
        if not (points.sizes or data.features.find_field("map_class") or data.stratified):
            return points if are_points and self._matching else None
        if not are_points:
            raise InputError(
                f"'{data.features.name}' has the fields of a sampling design, which applies to points, but holds "
                "polygons or lines. Use the points that were drawn, or the centroids of these features."
            )
        return points

    def _read_under(
        self, wanted: np.ndarray, images: Sequence[Image], feedback: Feedback
    ) -> tuple[np.ndarray, list[np.ndarray], bool]:
        """The wanted features that lie on data, each image's codes there, and whether all features are points."""
        sampler = sampler_of(images, self._data.features, wanted, feedback)
        are_points = bool((sampler.footprints.dimensions == POINT).all())
        batches = list(sampler.batches(feedback)) if are_points else []
        if not batches:
            return np.zeros(0, int), [], are_points
        parts = np.concatenate([batch.parts for batch in batches])
        codes = [
            as_codes(np.concatenate([batch.values[which][0] for batch in batches]), image.name)
            for which, image in enumerate(images)
        ]
        return sampler.footprints.features[parts], codes, are_points

    def _design_of_points(
        self, points: DrawnPoints, used: np.ndarray, codes: Sequence[np.ndarray], counts: np.ndarray, feedback: Feedback
    ) -> Design:
        """The strata's sizes come from a raster whose classes match them, and otherwise from the points' fields."""
        data, sizes = self._data, points.sizes
        matching = self._matching_strata(points, data.strata, feedback.part(0, 0)) if data.strata else self._matching
        deleted, design = np.zeros(len(sizes.drawn if sizes else points.names)), None
        if sizes and not data.strata:
            mapped = data.sizes(feedback).hectares
            area = sum(mapped(0).values())
            matching = {which: found for which, found in matching.items() if is_same_map(sizes, found, mapped(which))}
            coverage = Coverage.of(points, sizes, self._on_map, area, data.images[0].name, bool(matching))
            deleted = coverage.deleted(sizes)
            if coverage.exceeded or not matching:
                design = coverage.design(sizes, points.of_feature[used], counts, area)
                self._warn_of_unsampled(area, design, feedback)
        if design is None:
            if not matching:
                raise points.disagreement_error(data.images[-1 if data.strata else 0].name, data.strata is not None)
            which, by_stratum = min(matching.items())
            pairs = zip(points.of_feature[used].tolist(), codes[which].tolist())
            of_entry = np.array([by_stratum.get(stratum, code) for stratum, code in pairs])
            design = self._design_of_raster(which, of_entry, counts, feedback)
        return replace(design, nonresponse=points.nonresponse(self._on_map, used, self._unsure, deleted))

    def _nonresponse_by_raster(self, design: Design, of_entry: np.ndarray, feedback: Feedback) -> NonResponse | None:
        """For points that do not carry their strata. `of_entry` has the codes of the labelled ones."""
        if self._labelled.all():
            return None
        everywhere = np.ones_like(self._labelled)
        on_map, codes, are_points = self._read_under(everywhere, self._data.images, feedback.part(0, 0))
        if not are_points:
            return None
        strata = np.searchsorted(self._strata_codes(len(codes) - 1, of_entry, feedback), codes[-1])
        kinds = self._unsure[on_map], ~(self._labelled | self._unsure)[on_map]
        unsure, unlabelled = (np.bincount(strata[each], minlength=len(design.samples)) for each in kinds)
        return NonResponse(design.strata.names, design.samples, unsure, unlabelled, np.zeros_like(unsure))

    def _strata_codes(self, which: int, of_entry: np.ndarray, feedback: Feedback) -> list[int]:
        return sorted({*self._data.sizes(feedback).pixels(which), *of_entry.tolist()})

    def _matching_strata(self, points: DrawnPoints, strata: ClassMap, feedback: Feedback) -> dict[int, dict[int, int]]:
        """The strata are read on their own grid, because resampling could move a point into a neighbouring stratum."""
        on_strata, (codes,), _ = self._read_under(points.of_feature >= 0, [strata.image], feedback)
        by_stratum = points.codes_in(on_strata, codes)
        return {} if by_stratum is None else {len(self._data.maps): by_stratum}

    def _design_of_raster(self, which: int, of_entry: np.ndarray, counts: np.ndarray, feedback: Feedback) -> Design:
        """The strata are the classes of one of the rasters, and `of_entry` has their codes."""
        sizes, name = self._data.sizes(feedback), self._data.images[which].name
        codes = self._strata_codes(which, of_entry, feedback)
        strata, positions = sizes.strata(which, codes), np.searchsorted(codes, of_entry)
        design = Design(strata, positions, counts, False, f"the classes of '{name}'")
        if self._data.strata and (outside := sizes.hectares_outside_last()):
            if (design.samples >= strata.pixels).all() and outside > strata.hectares.sum():
                raise InputError(
                    f"'{name}' has data only at the points, as an error map does, so it cannot be their strata. Give "
                    "the map on which the points were drawn, or leave the strata (STRATA) empty."
                )
            feedback.warn(
                f"{outside:,.2f} ha of '{self._data.images[0].name}' lie in no stratum of '{name}'. "
                "The estimates do not cover them."
            )
        self.strata_raster, self.strata_codes = which, codes
        return design

    def _warn_of_unsampled(self, area: float, design: Design, feedback: Feedback) -> None:
        outside = area - design.covered_hectares - design.uncovered_hectares
        if outside > EXTENT_TOLERANCE * area:
            feedback.warn(
                f"About {outside:,.2f} ha of '{self._data.images[0].name}' lie outside the area in which the points "
                "were drawn. The estimates do not cover them. Draw a new sample to assess the whole map."
            )


def _is_finer(one: ClassMap, other: ClassMap) -> bool:
    grids = one.image.grid, other.image.grid
    if grids[0].crs == grids[1].crs or not (grids[0].crs and grids[1].crs):
        return grids[0].pixel_area < 0.99 * grids[1].pixel_area
    return Ground(grids[0]).typical_hectares < 0.99 * Ground(grids[1]).typical_hectares
