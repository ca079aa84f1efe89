import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.feedback import Recorder
from support.files import read

from thematica import core
from thematica.core.estimators.forest import classifier, growing, voting
from thematica.core.estimators.forest.classifier import RandomForest
from thematica.core.estimators.forest.trees import choose_cuts
from thematica.core.runtime import parallel

TYPES = [
    "uint8",
    "int8",
    "uint16",
    "int16",
    ">u2",
    "uint32",
    "int32",
    "int64",
    "uint64",
    "float16",
    "float32",
    "float64",
]


def walked_classes(forest, values):
    """(trees, n): the plain walk of the stored arrays."""
    values = np.asarray(values, np.float64)
    nodes = np.repeat(forest.roots_[:, None], len(values), axis=1)
    while (inner := forest.node_bands_[nodes] >= 0).any():
        above = values[np.arange(len(values)), forest.node_bands_[nodes]] > forest.node_thresholds_[nodes]
        nodes = np.where(inner, forest.node_children_[nodes] + above, nodes)
    return forest.node_children_[nodes]


def assert_equals_plain_walk(forest, values):
    classes = walked_classes(forest, values)
    votes = np.stack([(classes == each).sum(axis=0) for each in range(len(forest.legend_))], axis=1) * forest.weights_
    assert np.array_equal(forest.predict_positions(values), votes.argmax(axis=1))
    with np.errstate(all="ignore"):  # as in every run
        assert np.array_equal(forest.evaluate(values.T)[0], votes.argmax(axis=1))
    assert np.allclose(forest.predict_proba(values), votes / votes.sum(axis=1, keepdims=True), rtol=1e-14, atol=0)


def blobs(count, bands=4, classes=3, seed=0):
    random = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    return random.normal(size=(classes, bands))[labels] + random.normal(size=(count, bands)), labels


@pytest.mark.parametrize("dtype", TYPES)
def test_fast_prediction_equals_the_plain_walk_for_every_type(dtype):
    values, labels = blobs(2000)
    signed = np.dtype(dtype).kind != "u"
    values = (values * 15 + (0 if signed else 100)).astype(dtype)
    forest = RandomForest(20).fit(values[:600], labels[:600])
    limits = np.finfo(dtype) if np.dtype(dtype).kind == "f" else np.iinfo(np.dtype(dtype).name)
    values[-2:] = np.array([[limits.min], [limits.max]], dtype)
    assert_equals_plain_walk(forest, values)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-300, 0), (1e307, 0), (1e-7, 1e8), (5e-324, 0)])
def test_values_on_and_beside_every_threshold(scale, offset):
    values, labels = blobs(500, bands=2)
    forest = RandomForest(9).fit(values * scale + offset, labels)
    cuts = np.unique(forest.node_thresholds_)
    with np.errstate(under="ignore"):
        edges = np.concatenate([cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)])
    assert_equals_plain_walk(forest, np.stack([edges, np.random.default_rng(0).permutation(edges)], axis=1))


@given(
    st.integers(1, 40),
    st.integers(1, 9),
    st.integers(2, 12),
    st.integers(1, 300),
    st.sampled_from(["none", "balanced"]),
)
def test_any_shape_equals_the_plain_walk(trees, bands, classes, count, weights):
    values, labels = blobs(101, bands, classes, seed=count)
    forest = RandomForest(trees, class_weights=weights).fit(values, labels)
    assert_equals_plain_walk(forest, blobs(count, bands, seed=trees)[0])


@pytest.mark.parametrize(("trees", "count", "classes"), [(3, 20_000, 5), (600, 60, 2), (4, 900, 300)])
def test_large_forests_equal_the_plain_walk(trees, count, classes):
    values, labels = blobs(count, classes=classes)
    assert_equals_plain_walk(RandomForest(trees).fit(values, labels), blobs(3000, seed=1)[0])


@pytest.mark.parametrize("weights", ["none", {0: 3, 2: 0.7}])
def test_many_pieces_tiles_and_stages_equal_the_plain_walk(weights, monkeypatch):
    monkeypatch.setattr(classifier, "PIECE_VOTES", 30 * 2000)
    monkeypatch.setattr(voting, "TILE_BYTES", 0)
    monkeypatch.setattr(voting, "WALK_SETS", 100)
    values, labels = blobs(4321)
    forest = RandomForest(30, class_weights=weights).fit(values[:2500], labels[:2500])
    assert np.array_equal(forest.decide(values.T), forest.predict_positions(values))
    assert_equals_plain_walk(forest, values)


@given(st.integers(1, 255), st.integers(1, 200))
def test_counting_bits_equals_a_sum(sets, count):
    flags = np.random.default_rng(sets).random((sets, 2, count)) < np.array([[0.5], [1]])
    assert np.array_equal(voting._bit_counts(voting._packed(flags), count), flags.sum(axis=0))


def impurity(labels):
    return len(labels) - (np.bincount(labels) ** 2).sum() / len(labels)


@pytest.mark.parametrize("min_leaf", [1, 7])
def test_every_split_is_the_best_by_brute_force(min_leaf):
    values, labels = blobs(150, bands=3)
    values = np.rint(values * 4)
    forest = RandomForest(1, bands_per_split=3, min_leaf=min_leaf, seed=5).fit(values, labels)
    pending, gains = [(0, np.random.default_rng([5, 0]).integers(150, size=150))], np.zeros(3)
    while pending:
        node, rows = pending.pop()
        sides = [band <= cut for band in values[rows].T for cut in np.unique(band)]
        allowed = [side for side in sides if min(side.sum(), (~side).sum()) >= min_leaf]
        band, child = forest.node_bands_[node], forest.node_children_[node]
        if band < 0:
            assert not allowed or len(set(labels[rows])) == 1
            assert child == np.bincount(labels[rows]).argmax()
            continue
        left = values[rows, band] <= forest.node_thresholds_[node]
        costs = [impurity(labels[rows[side]]) + impurity(labels[rows[~side]]) for side in [left, *allowed]]
        assert costs[0] == pytest.approx(min(costs[1:]))
        gains[band] += impurity(labels[rows]) - costs[0]
        pending += [(child, rows[left]), (child + 1, rows[~left])]
    assert forest.importances_ == pytest.approx(gains / gains.sum())


@pytest.mark.parametrize("count", [2**16 - 1, 70_000])
def test_the_squares_of_large_counts_do_not_overflow(count):
    values = np.arange(count)[:, None] * 200 // count
    forest = RandomForest(1, max_samples=count).fit(values, values[:, 0] == 199)
    assert forest.node_thresholds_.tolist() == [198.5, 0, 0]


@pytest.mark.parametrize(("classes", "min_leaf"), [(2, 1), (9, 4), (60, 1)])
def test_sorting_finds_the_splits_that_tables_do(classes, min_leaf, monkeypatch):
    values, labels = blobs(600, 5, classes)
    forests = []
    for limit in (0, 10**6):
        monkeypatch.setattr(growing, "TABLE_VALUES", limit)
        forests.append(RandomForest(trees=4, min_leaf=min_leaf).fit(values.round(1), labels).arrays())
    assert all(np.array_equal(forests[0][name], array) for name, array in forests[1].items())


def test_out_of_bag_counts_only_the_trees_that_never_saw_a_pixel(monkeypatch):
    monkeypatch.setattr(classifier, "PIECE_VOTES", 5 * 1000)
    monkeypatch.setattr(voting, "TILE_BYTES", 0)
    values, labels = blobs(1500)
    forest = RandomForest(5).fit(values, labels)
    random = np.random.default_rng([0, 0])
    unseen = np.array([~np.isin(np.arange(1500), random.integers(1500, size=1500)) for _ in range(5)])
    votes = np.array([((walked_classes(forest, values) == each) & unseen).sum(axis=0) for each in range(3)])
    expected = np.zeros((3, 3), int)
    np.add.at(expected, (votes.argmax(axis=0), labels), unseen.any(axis=0))
    assert np.array_equal(forest.out_of_bag_, expected)
    assert forest.out_of_bag_error_ == pytest.approx(1 - np.trace(expected) / expected.sum())


def test_statlog_error(statlog):
    values, labels, test_values, test_labels = statlog
    assert np.mean(RandomForest().fit(values, labels).predict(test_values) != test_labels) <= 0.093


def test_it_is_as_good_as_scikit_learn_on_continuous_values():
    ensemble = pytest.importorskip("sklearn.ensemble")
    values, labels = blobs(9000, bands=6, classes=4)
    ours = RandomForest(60).fit(values[:1500], labels[:1500])
    theirs = ensemble.RandomForestClassifier(60, oob_score=True, random_state=0).fit(values[:1500], labels[:1500])
    errors = [np.mean(each.predict(values[1500:]) != labels[1500:]) for each in (ours, theirs)]
    assert errors[0] == pytest.approx(errors[1], abs=0.01)
    assert ours.out_of_bag_error_ == pytest.approx(1 - theirs.oob_score_, abs=0.02)
    assert ours.importances_ == pytest.approx(theirs.feature_importances_, abs=0.02)


def test_a_gap_between_classes_is_cut_in_the_middle():
    values = np.concatenate([np.linspace(0, 1, 1003), np.linspace(9, 10, 17), np.linspace(10, 12, 997)])[:, None]
    forest = RandomForest(10).fit(values, values[:, 0] > 5)
    assert forest.node_thresholds_[forest.roots_].tolist() == [5] * 10


def test_a_rare_class_gets_its_share_of_thresholds():
    values = np.concatenate([np.linspace(0, 1, 200), np.linspace(1, 2, 20_000)])
    cuts = choose_cuts(values, np.repeat([1 / 200, 1 / 20_000], [200, 20_000]))[1]
    assert len(cuts) <= 255
    assert np.count_nonzero(cuts < 1) >= 90


def test_useless_bands_do_not_stop_a_tree():
    values = np.zeros((200, 30))
    values[:, 17], values[0, :10] = np.arange(200) % 2, 1
    forest = RandomForest(10, bands_per_split=1).fit(values, values[:, 17])
    assert np.array_equal(forest.predict_proba(values)[:, 1], values[:, 17])
    assert forest.importances_.argmax() == 17


def test_the_trees_depend_on_the_seed_alone(monkeypatch):
    values, labels = blobs(400)
    first = RandomForest(120).fit(values, labels).node_thresholds_
    assert not np.array_equal(first, RandomForest(120, seed=1).fit(values, labels).node_thresholds_)
    monkeypatch.setattr(parallel, "core_count", lambda: 3)
    monkeypatch.setattr(growing, "SEARCH_VALUES", 2**15)
    assert np.array_equal(first, RandomForest(120).fit(values, labels).node_thresholds_)


def test_depth_is_limited():
    assert RandomForest(5, max_depth=3).fit(*blobs(2000)).leaf_count == 5 * 8


def test_weights_find_more_of_a_rare_class():
    random = np.random.default_rng(0)
    labels = np.where(np.arange(1000) < 50, "rare", "common")
    values, rare = random.normal(size=(1000, 3)) + (labels == "rare")[:, None], random.normal(1, size=(500, 3))
    forests = [RandomForest(40, class_weights=each).fit(values, labels) for each in ("none", {"rare": 4}, "balanced")]
    found = [np.mean(each.predict(rare) == "rare") for each in forests]
    assert found[0] + 0.1 < found[1] < found[2] - 0.05
    assert forests[1].weights_.tolist() == [1, 4]
    assert forests[2].weights_ == pytest.approx([500 / 950, 500 / 50])


def test_a_large_training_set_is_thinned_by_class_and_says_so(log):
    values, _ = blobs(1000)
    samples = core.Samples.from_arrays(values, np.arange(1000) < 30)
    forest = RandomForest(60, max_samples=200).fit_samples(samples, log)
    assert forest.out_of_bag_.sum(axis=0).tolist() == [170, 30]
    assert "200 of the 1,000" in log.text


def test_stumps_without_a_split_warn_and_still_predict(log):
    values, labels = blobs(30)
    forest = RandomForest(7, min_leaf=100).fit_samples(core.Samples.from_arrays(values, labels), log)
    assert "No tree could be split" in log.text
    assert_equals_plain_walk(forest, values)


@pytest.mark.parametrize(
    "settings",
    [
        {"trees": 0},
        {"trees": 2.5},
        {"trees": 10**6},
        {"min_leaf": 0},
        {"max_depth": 0},
        {"bands_per_split": -1},
        {"seed": -1},
        {"class_weights": "heavy"},
        {"class_weights": {1: 0}},
        {"class_weights": {1: float("nan")}},
        {"class_weights": {7: 2}},
        {"class_weights": {1: 2, "1": 3}},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(core.InputError):
        RandomForest(**settings).fit(*blobs(30))


def test_constant_bands_and_too_many_nodes_are_refused(monkeypatch):
    with pytest.raises(core.InputError, match="Every band is constant"):
        RandomForest().fit(np.ones((4, 2)), [0, 0, 1, 1])
    monkeypatch.setattr(growing, "MAX_NODES", 1000)
    with pytest.raises(core.LimitError, match="fewer trees"):
        RandomForest().fit(*blobs(300))


def test_training_can_be_cancelled():
    with pytest.raises(core.Cancelled):
        RandomForest(500).fit_samples(core.Samples.from_arrays(*blobs(100)), Recorder(cancel_at=0.1))


def test_a_large_piece_can_be_cancelled():
    values, labels = blobs(100)
    forest = RandomForest(3).fit(values, labels)
    with pytest.raises(core.Cancelled):
        forest.decide(values.T, core.Feedback(is_cancelled=lambda: True))


@pytest.mark.parametrize("sorted_values", [2000, classifier.SORTED_VALUES])
def test_a_map_and_its_saved_model_equal_the_plain_walk(scene, tmp_path, sorted_values, monkeypatch):
    monkeypatch.setattr(classifier, "SORTED_VALUES", sorted_values)
    done = core.classify(*scene.arguments, tmp_path / "map.tif", RandomForest(21), model=tmp_path / "model.npz")
    core.apply_model(scene.image, tmp_path / "model.npz", tmp_path / "again.tif")
    classes = walked_classes(done.model.method, read(scene.image).reshape(4, -1).T)
    expected = 1 + np.argmax([(classes == each).sum(axis=0) for each in range(3)], axis=0)
    assert np.array_equal(read(tmp_path / "map.tif").ravel(), expected)
    assert np.array_equal(read(tmp_path / "again.tif").ravel(), expected)


@pytest.mark.parametrize(
    ("name", "position", "value"),
    [
        ("node_children_", 0, 0),  # a cycle
        ("node_children_", 0, 10**6),
        ("node_children_", 0, -2),
        ("node_children_", -1, 3),  # a class that there is not
        ("node_bands_", 0, 4),
        ("node_bands_", 0, -1),  # strands its children
        ("node_bands_", 0, -2),
        ("roots_", 1, 0),
        ("weights_", 0, 0),
    ],
)
def test_a_damaged_model_is_refused(scene, tmp_path, name, position, value):
    model = core.classify(*scene.arguments, tmp_path / "map.tif", RandomForest(3)).model
    getattr(model.method, name)[position] = value
    core.save_model(model, tmp_path / "model.npz")
    with pytest.raises(core.ModelError, match="damaged"):
        core.load_model(tmp_path / "model.npz")
