"""A map trained on names has codes of our making, which a reference of bare codes may not share."""

import numpy as np
import pytest
from support.files import read, write_raster
from support.scenes import small_training

from thematica import core
from thematica.core.io.raster.maps import read_legend


@pytest.fixture
def named_map(scene, tmp_path):
    core.classify(*scene.arguments, tmp_path / "map.tif")
    return tmp_path / "map.tif"


def test_the_same_numbering_is_matched_by_code(named_map, scene, tmp_path, log):
    by_code = core.assess_accuracy(named_map, small_training(tmp_path / "r.gpkg", [1, 2, 3]), "class", feedback=log)
    by_name = core.assess_accuracy(named_map, scene.training, "class", feedback=log)
    assert np.array_equal(by_code.matrix.counts, by_name.matrix.counts)


@pytest.mark.parametrize("codes", [[2, 3, 1], [1, 3, 2], [10, 20, 30]])
def test_another_numbering_is_refused(named_map, tmp_path, log, codes):
    with pytest.raises(core.InputError, match=r"different ways.*1 = crop"):
        core.assess_accuracy(named_map, small_training(tmp_path / "r.gpkg", codes), "class", feedback=log)
    coded = write_raster(tmp_path / "coded.tif", np.tile(np.repeat(codes, 30), (60, 1)).astype(np.uint8))
    for maps in ((named_map, coded), (coded, named_map)):
        with pytest.raises(core.InputError, match="different ways"):
            core.compare_maps(*maps, feedback=log)


def test_renumbering_as_advised_keeps_the_names(named_map, tmp_path, log):
    before = dict(zip(*[getattr(read_legend(named_map)[0], part) for part in ("names", "colours")]))
    legend = core.merge_classes(named_map, tmp_path / "renumbered.tif", {"crop": 2, "forest": 1})
    assert legend.entries() == [(code, name, before[name]) for code, name in enumerate(["forest", "crop", "water"], 1)]
    assert np.array_equal(read(tmp_path / "renumbered.tif"), np.array([0, 2, 1, 3])[read(named_map)])
    assert core.merge_classes(named_map, tmp_path / "o.tif", {"crop": 2, "forest": "wood"}).names == (
        "crop",
        "water",
        "wood",
    )
    assert core.merge_classes(named_map, tmp_path / "o.tif", {"crop": 2}).names == ("forest", "water")


def test_training_names_cannot_meet_reference_codes(scene, tmp_path):
    with pytest.raises(core.InputError, match="either names or codes in both"):
        core.class_signatures(
            *scene.arguments, reference=small_training(tmp_path / "r.gpkg", [2, 3, 1]), reference_field="class"
        )
