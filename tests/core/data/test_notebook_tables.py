"""Tables convert to pandas, and the data types show themselves in a notebook."""

import datetime

import numpy as np
import pytest

from thematica import core
from thematica.core.data.tables import MAX_SHOWN_ROWS, Table


def test_pandas_gets_every_column_with_its_type():
    pandas = pytest.importorskip("pandas")
    rows = [("a", np.int32(1), np.float32(0.5), None, 1, 7), ("b", 2, np.nan, None, "all", 8)]
    frame = pandas.DataFrame(Table(("name", "count", "share", "empty", "mixed", "name"), rows))
    assert list(frame.columns) == ["name", "count", "share", "empty", "mixed", "name_"]
    assert (frame["count"].dtype.kind, frame["share"].dtype.kind) == ("i", "f")
    assert frame["share"].isna().tolist() == [False, True] and frame["mixed"].tolist() == ["1", "all"]


def test_pandas_takes_dates_and_a_table_without_rows():
    pandas = pytest.importorskip("pandas")
    dated = Table(("day",), [(datetime.date(2020, 1, 2),)], {"day": datetime.date})
    assert pandas.DataFrame(dated)["day"].tolist() == ["2020-01-02"]
    empty = Table(("a", "b"), [])
    assert pandas.DataFrame(empty).empty
    assert list(pandas.DataFrame(empty, columns=empty.columns).columns) == ["a", "b"]


def test_samples_and_their_legend_show_their_classes():
    samples = core.Samples.from_arrays(np.ones((3, 2)), ["<water>", "forest", "forest"], [1, 2, 2])
    assert samples.table().rows == [(1, "<water>", 1, 1), (2, "forest", 2, 1)]
    assert "<td>&lt;water&gt;</td>" in samples._repr_html_()
    assert f"<td>forest</td><td>{samples.legend.colours[1]}</td>" in samples.legend._repr_html_()


def test_a_large_layer_shows_only_its_first_features():
    features = core.Features("areas", "", range(1000), [b"\1" * 100] * 1000, {"cover": ["forest"] * 1000})
    assert features._repr_html_().count("forest") == MAX_SHOWN_ROWS
    assert len(repr(features)) < 200
