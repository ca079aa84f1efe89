"""What a model file can hold: a method's settings, and the arrays that it learnt."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

METHODS: dict[str, type[Method]] = {}


@dataclasses.dataclass(eq=False)
class Method:
    """A subclass is a dataclass whose fields are its settings, checked in `__post_init__`.

    `stored` lists the learnt attributes as "kind: dimension, ...". The kind is float, int or bool.
    Dimensions of one name must agree, and `bands` and `classes` are the model's own.
    """

    name: ClassVar[str]  # in model files, so it never changes
    title: ClassVar[str]
    stored: ClassVar[Mapping[str, str]] = {}

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            METHODS[cls.name] = cls

    def settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(getattr(self, name)) for name in self.stored}

    def restore(self, arrays: Mapping[str, np.ndarray], sizes: Mapping[str, int]) -> None:
        """Take arrays from a model file, which is untrusted. Raises ValueError or KeyError if they do not fit."""
        known = dict(sizes)
        for name, layout in self.stored.items():
            setattr(self, name, checked_array(name, arrays[name], layout, known))
        self._prepare()

    def _prepare(self) -> None:
        """Derive what prediction needs from the stored arrays. Raises ValueError if they make no sense."""


def checked_array(name: str, array: np.ndarray, layout: str, sizes: dict[str, int]) -> np.ndarray:
    kind, _, listed = layout.partition(":")
    dimensions = listed.replace(",", " ").split()
    if array.dtype.kind not in {"float": "f", "int": "iu", "bool": "b"}[kind] or array.ndim != len(dimensions):
        raise ValueError(f"'{name}' has the wrong type or shape")
    if any(sizes.setdefault(dimension, size) != size for dimension, size in zip(dimensions, array.shape)):
        raise ValueError(f"'{name}' has the wrong size")
    if not np.isfinite(array).all():
        raise ValueError(f"'{name}' is not finite")
    return array
