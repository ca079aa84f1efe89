"""A digest recognises the samples that made it, and no others, without telling where they are."""

import re

import numpy as np
import pytest
from osgeo import gdal
from support.files import TRANSFORM, box, point, write_raster, write_vector

from thematica import core
from thematica.core.data.digest import combine_digests, make_digest, matching_share
from thematica.core.io.raster.opening import open_image
from thematica.core.io.sampling import Sampler
from thematica.core.io.vector.features import read_features

SIDE = 200


@pytest.fixture
def image(tmp_path):
    return write_raster(tmp_path / "image.tif", np.random.default_rng(0).integers(1, 999, (2, SIDE, SIDE), np.int16))


def layer(path, shapes):
    return write_vector(path, shapes, code=[1 + at % 2 for at in range(len(shapes))])


def shapes(kind, count, seed=0):
    cells = np.random.default_rng(seed).choice((SIDE // 5) ** 2, count, replace=False)
    places = 5 * np.column_stack(np.divmod(cells, SIDE // 5))
    return [box(*place, 3, 4) if kind == "polygon" else point(*place) for place in places]


def laid(image, path):
    feedback = core.Feedback()
    return Sampler([open_image(str(image), None, feedback)], read_features(path), "code", feedback)


@pytest.mark.parametrize("kind", ["polygon", "point"])
def test_the_same_layer_is_recognised_after_ordinary_changes(image, tmp_path, kind):
    own = shapes(kind, 30)
    training = layer(tmp_path / "t.gpkg", own)
    digest = core.extract_samples(image, training, "code").digest
    assert laid(image, training).reused(digest) == 30
    assert laid(image, layer(tmp_path / "reversed.shp", own[::-1])).reused(digest) == 30
    assert laid(image, layer(tmp_path / "subset.gpkg", own[:4])).reused(digest) == 4
    assert 29 <= laid(image, layer(tmp_path / "more.gpkg", own + shapes(kind, 5, 1))).reused(digest) <= 32
    gdal.VectorTranslate(str(tmp_path / "degrees.geojson"), training, dstSRS="EPSG:4326")
    assert laid(image, tmp_path / "degrees.geojson").reused(digest) == 30

    gdal.Translate(str(tmp_path / "crop.tif"), image, srcWin=(11, 7, 120, 150))
    cropped = laid(tmp_path / "crop.tif", training)
    assert cropped.reused(digest) == 30 - cropped.footprints.parts_outside() > 0
    gdal.Warp(str(tmp_path / "warped.tif"), image, dstSRS="EPSG:3857", xRes=7, yRes=7)
    assert laid(tmp_path / "warped.tif", training).reused(digest) >= 28


@pytest.mark.parametrize("count", [2, 3, 5, 600])
def test_layers_of_any_size_are_told_from_others(image, tmp_path, count):
    own = shapes("polygon", 2 * count)
    first, second = (laid(image, layer(tmp_path / f"{at}.gpkg", own[at::2])) for at in range(2))
    assert (first.reused(first.digest), second.reused(first.digest)) == (count, 0)
    assert re.fullmatch("[0-9a-f-]{1,1000}", first.digest)
    both = combine_digests(first.digest, "", second.digest, first.digest)
    assert both.count("+") == 1 and first.reused(both) == second.reused(both) == count


def test_independent_layers_are_almost_never_taken_for_reused():
    random, alarms = np.random.default_rng(0), 0
    for _ in range(2000):
        made, tested = (random.integers(0, 2**31, int(2 ** random.uniform(1, 9))) for _ in range(2))
        alarms += matching_share(tested, make_digest(made, int(10 ** random.uniform(3, 8)))) > 0
    assert alarms <= 3


@pytest.mark.parametrize("patch", [False, True], ids=["scattered", "a patch"])
def test_trying_every_pixel_does_not_find_the_sites(image, tmp_path, patch):
    from thematica.core.data.digest import _slots, site_keys
    from thematica.core.io.vector.provenance import _cells

    block = [point(column, row) for column in range(50, 60) for row in range(50, 60)]
    sampler = laid(image, layer(tmp_path / "t.gpkg", shapes("point", 20) + block * patch))
    _, _, slots, count, table = sampler.digest.split("-")
    rows, columns = np.divmod(np.arange(SIDE**2), SIDE)
    centres = np.column_stack([TRANSFORM[0] + 10 * (columns + 0.5), TRANSFORM[3] - 10 * (rows + 0.5)])
    keys = site_keys(_cells(centres, open_image(image, None, core.Feedback()).grid))
    matches = np.isin(_slots(keys, int(slots)), np.frombuffer(bytes.fromhex(table), ">u2")).reshape(SIDE, SIDE)
    assert matches[sampler.footprints.runs["row"][:20], sampler.footprints.runs["start"][:20]].all()
    assert matches.sum() > 40 * int(count)
    assert matches[50:60, 50:60].sum() < 10


@pytest.mark.parametrize("digest", ["", "nonsense", "1-0-0-1-0000", "1-99-1-1-00000001", "2-0-64-1-0001"])
def test_a_damaged_digest_matches_nothing(digest):
    assert matching_share(np.arange(50) * 40_000_003, digest) == 0
