"""Reading one or two maps under a reference layer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..accuracy.figures import Assessment
from ..accuracy.matching import match_reference, refuse_other_numbering, rests_on_our_numbers, warn_of_one_sided
from ..accuracy.tally import Tally, merged
from ..errors import InputError
from ..feedback import Feedback
from ..io.class_counts import as_codes, check_class_count
from ..io.map_legend import ClassMap
from ..io.opening import aligned_to
from ..io.sampling import PixelBatch, Sampler, describe_left_out
from ..io.vectors import Features
from ..labels import Label
from ..legend import Legend


@dataclass(frozen=True)
class Matched:
    """A map's classes and a reference's labels in one legend."""

    legend: Legend
    unclassified: int | None
    label_codes: np.ndarray
    numbering: Legend | None = None  # codes that were made up from names, if the match rests on them

    @classmethod
    def of(cls, class_map: ClassMap, codes: Sequence[int], labels: Sequence[Label], feedback: Feedback) -> Matched:
        mapped = set(codes) - {class_map.unclassified}
        legend, label_codes = match_reference(class_map.legend, mapped, labels, feedback)
        numbering = class_map.legend if rests_on_our_numbers(class_map.legend, labels) else None
        return cls(legend, class_map.unclassified, np.array(label_codes), numbering)

    def tally(self, codes: np.ndarray, labels: np.ndarray, counts: np.ndarray) -> Tally:
        """From the map's codes, and positions among the reference's labels."""
        mapped = np.where(codes == self.unclassified, len(self.legend), self.legend.positions(codes))
        tally = Tally(mapped, self.legend.positions(self.label_codes)[labels], counts, self.legend.names)
        if self.numbering:
            refuse_other_numbering(tally.matrix(), self.numbering)
        return tally

    def wrong(self, codes: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return (codes != self.label_codes[labels]) | (codes == self.unclassified)


def on_grid_of(class_map: ClassMap, base: ClassMap, feedback: Feedback) -> ClassMap:
    return replace(class_map, image=aligned_to(class_map.image, base.image, feedback))


class ReferenceSamples:
    """The maps share the first one's grid, and a sample is used only where all of them have data."""

    def __init__(self, maps: Sequence[ClassMap], features: Features, field: str, feedback: Feedback) -> None:
        self.maps, self.features = maps, features
        self.sampler = Sampler([each.image for each in maps], features, field, feedback, repeat_points=True)

    def read(self, feedback: Feedback) -> None:
        """Count the samples by part and by each map's code, so that memory does not grow with the polygons."""
        found = [merged(columns, np.ones(len(columns[0]), np.int64)) for columns in self._columns(feedback)]
        self.left_out, name = +self.sampler.left_out, self.features.name
        if not found:
            raise InputError(
                f"'{name}' has no usable sample ({describe_left_out(self.left_out)}). Check that it lies on the map."
            )
        if self.left_out:
            feedback.warn(f"Left out of '{name}': {describe_left_out(self.left_out)}.")
        columns = [np.concatenate(each) for each in zip(*(columns for columns, _ in found))]
        (self.parts, *self.codes), self.counts = merged(columns, np.concatenate([counts for _, counts in found]))
        self.labels = self.sampler.part_labels[self.parts]

    def matched(self, which: int, feedback: Feedback) -> Matched:
        return Matched.of(self.maps[which], np.unique(self.codes[which]).tolist(), self.sampler.labels, feedback)

    def assessment(self, which: int, group_field: str | None, feedback: Feedback) -> Assessment:
        """Each polygon or line is a cluster, unless the group field says otherwise. Points are independent."""
        groups = self.sampler.part_groups(group_field, point_blocks=False)[self.parts]
        tally = self.matched(which, feedback).tally(self.codes[which], self.labels, self.counts)
        result = Assessment(tally.in_groups(groups).trimmed(), self.left_out, self.sampler.part_feature_ids[self.parts])
        warn_of_one_sided(result.matrix, feedback)
        return result

    def _columns(self, feedback: Feedback) -> Iterator[list[np.ndarray]]:
        seen: list[set[int]] = [set() for _ in self.maps]
        trained = np.zeros(len(self.maps), np.int64)
        for batch in filter(_has_samples, self.sampler.batches(feedback)):
            codes = [as_codes(values[0], each.image.name) for values, each in zip(batch.values, self.maps)]
            for which, each in enumerate(self.maps):
                seen[which].update(np.unique(codes[which]).tolist())
                check_class_count(seen[which], each.image.name)
            yield [batch.parts, *codes]
        for each, count in zip(self.maps, trained.tolist()):
            if count:
                feedback.warn(
                    f"{count:,} samples of '{self.features.name}' were also training pixels of '{each.image.name}'. "
                    "They are kept, and flatter the map. 'Split samples' sets areas aside before training."
                )


def _has_samples(batch: PixelBatch) -> bool:
    return len(batch.parts) > 0
