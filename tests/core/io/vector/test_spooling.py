import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.files import write_vector

from thematica import core
from thematica.core.io.vector import spooling


@given(items=st.lists(st.binary(max_size=9), min_size=1), listed=st.integers(0, 30), part=st.slices(8))
def test_spooled_geometries_behave_as_a_list(items, listed, part):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spooling, "LISTED_BYTES", listed)
        patch.setattr(spooling, "MEMORY_BYTES", 10)
        geometries = spooling.Geometries()
        for item in items:
            geometries.append(item)
    found = geometries.finished()
    assert list(found) == pickle.loads(pickle.dumps(found)) == items
    assert (len(found), found[-1], found[np.int64(0)], found[part]) == (len(items), items[-1], items[0], items[part])


def test_the_vertices_of_a_large_layer_are_not_kept_in_memory(tmp_path, monkeypatch):
    lines = [f"LINESTRING ({', '.join(f'{x} {y}' for x in range(1000))})" for y in range(200)]
    path = write_vector(tmp_path / "lines.gpkg", lines, name=range(200))
    listed = core.read_features(path).geometries
    monkeypatch.setattr(spooling, "LISTED_BYTES", 2**14)
    monkeypatch.setattr(spooling, "MEMORY_BYTES", 2**14)
    tracemalloc.start()
    try:
        spooled = core.read_features(path).geometries
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 200 * 1000 * 16 / 4 and list(spooled) == listed
