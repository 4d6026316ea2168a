"""Cells that are lists, blanks or floats, and times in a zone."""

import csv
import io
import json
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from shoal import ShoalError
from shoal.connectors.files.log import read_log
from shoal.connectors.files.reading import Reading
from shoal.stream.durations import SECOND, parse_duration, parse_window
from tests.files.test_reading import MIDNIGHT, MOMENT, rows_of

B, C = "b@example.org", "c@example.org"


@pytest.mark.parametrize(
    ("cell", "split", "targets"),
    [
        (f"{B}, {C}", None, [B, C]),
        (f"{B};{C};", None, [B, C]),
        (f"{B},\n\t{C}, {B}", None, [B, C]),
        (f'"Ray, Bo" <{B}>, Cy <{C}>', None, [B, C]),
        (f"Ray, Bo <{B}>; Wu, Cy <{C}>", None, [B, C]),
        (f"{B} {C}", None, [B, C]),
        (f"{B}|{C}", None, [B, C]),
        ("undisclosed-recipients:;", None, []),
        (f"Bo <{B}>", None, [B]),
        (str([B, C]), None, [B, C]),
        (f"{B}, All Staff, {C}", None, [B, "All Staff", C]),
        ("Smith, John", None, ["Smith, John"]),
        ("Smith, John @ Acme", None, ["Smith, John @ Acme"]),
        ("Smith, John; Wu, Cy", ";", ["Smith, John", "Wu, Cy"]),
        (f"Bo <{B}>|7|", "|", [B, "7"]),
        ("", ";", []),
        ("", None, []),
    ],
)
def test_a_cell_may_list_several_ids(saved, cell, split, targets):
    rows = [("t", "from", "to"), (1, "a@example.org", cell), (2, "x", B)]
    csv.writer(text := io.StringIO()).writerows(rows)
    expected = [(1, "a@example.org", target) for target in targets] + [(2, "x", B)]
    assert rows_of(saved(text.getvalue()), split=split) == expected


def test_real_lists_keep_their_rows_weight(saved):
    rows = [{"t": 1, "i": "a", "j": ["b", "c"], "w": 3}, {"t": 2, "i": "a", "j": ["d"], "w": 5}]
    lines = "\n".join(map(json.dumps, [rows[0], rows[1] | {"j": "d"}]))
    for data in (pd.DataFrame(rows), saved(pd.DataFrame(rows).to_parquet(), "a"), saved(lines)):
        [found] = read_log(data).batches()
        assert (found.target.tolist(), found.weight.tolist()) == (["b", "c", "d"], [3, 3, 5])
    with pytest.raises(ShoalError, match="a target must be"):
        read_log({"t": [1], "i": [1], "j": [(2, 3)]})


def test_rows_of_nodes_among_the_edges_are_counted(saved):
    path = saved('"_id","name","_start","_end",t\n"1","ann",,,\n"2","bo",,,\n,,"1","2",5\n')
    assert rows_of(path, "source=_start,target=_end") == [(5, "1", "2")]
    [note] = read_log(path, Reading("source=_start,target=_end")).notes
    assert note.startswith("Left out 2 rows")


def test_ids_that_pandas_saved_as_floats(saved):
    assert rows_of(saved("t,i,j\n1,7,8.0\n2,8,7.0\n")) == [(1, "7", "8"), (2, "8", "7")]
    assert rows_of(saved("t,i,j\n1,1.0,1.1\n2,2.0,1.0\n")) == [(1, "1.0", "1.1"), (2, "2.0", "1.0")]
    parts = [saved("t,i,j\n1,7,8\n", "a.csv"), saved("t,i,j\n2,8.0,7.0\n", "b.csv")]
    assert rows_of(parts) == [(1, "7", "8"), (2, "8", "7")]


def test_the_gap_that_made_ids_floats_is_counted_and_skipped(saved):
    frame = pd.DataFrame({"t": [1, 2, 3], "i": [7, 8, 8], "j": [8, None, 7]})
    for data in (frame, saved(frame.to_csv(index=False)), saved(frame.to_parquet(), "a")):
        assert rows_of(data) == [(1, "7", "8"), (3, "8", "7")]
        assert read_log(data).notes[0].startswith("Left out 1 row")
    with pytest.raises(ShoalError, match="line 3: the target is missing"):
        read_log(saved("t,i,j\n1,7,8\n2,8,\n"))
    with pytest.raises(ShoalError, match="has no rows. Left out 1 row"):
        read_log(saved("t,i,j\n1,,\n"))


def test_weights_and_removals_from_files_that_differ(saved):
    first = saved("t,i,j,weight,op\n3,a,b,,REMOVE\n1,a,b,2.5,add\n4,a,c,,\n", "a.csv")
    [rows] = read_log([first, saved('{"t": 2, "edges": [["a", "d"]]}', "b")]).batches()
    assert rows.weight.tolist() == [2.5, 1, 1, 1]
    assert rows.removed.tolist() == [False, False, True, False]
    with pytest.raises(ShoalError, match="row 1: the weight 'nan'"):
        read_log(pd.DataFrame({"t": [1, 1], "i": [1, 1], "j": [2, 2], "w": [1, np.nan]}))


def test_a_time_of_day_takes_its_date_in_any_table():
    frame = pd.DataFrame({"date": ["2024-01-31"], "time": ["14:05:09"], "i": [1], "j": [2]})
    typed = frame.assign(
        date=pd.to_datetime(frame["date"]), time=datetime(1, 1, 1, 14, 5, 9).time()
    )
    assert rows_of(frame) == rows_of(typed) == [(MOMENT, "1", "2")]


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        ("2024-01-31", MIDNIGHT + 5 * 3600),
        ("31 Jan 2024 09:05:09", MOMENT),
        ("31 Jan 2024 14:05:09 GMT", MOMENT),
        ("2024-01-31T14:05:09Z", MOMENT),
        (f"{MOMENT:.0f}", MOMENT),
    ],
)
def test_the_zone_is_for_dates_that_name_none(saved, written, seconds):
    path = saved(f"t,i,j\n{written},a,b\n")
    assert rows_of(path, timezone="America/New_York") == [(seconds, "a", "b")]


@pytest.mark.parametrize("zone", ["UTC", "America/Sao_Paulo", "Pacific/Auckland", "Asia/Kathmandu"])
@pytest.mark.parametrize("length", ["1d", "1w", "1mo", "1 quarter", "year"])
def test_windows_follow_the_calendar(zone, length):
    window = parse_window(length, zone)
    seconds = np.random.default_rng(0).integers(-(10**8), 2 * 10**9, 300)
    for second, number in zip(seconds.tolist(), window.numbers(seconds * SECOND), strict=True):
        day = datetime.fromtimestamp(second, ZoneInfo(zone)).date()
        first = {
            "1d": day,
            "1w": day - timedelta(day.weekday()),
            "1mo": day.replace(day=1),
            "1 quarter": day.replace(month=day.month - (day.month - 1) % 3, day=1),
            "year": day.replace(month=1, day=1),
        }[length]
        start = datetime(first.year, first.month, first.day, tzinfo=ZoneInfo(zone))
        assert window.start(number) == start.timestamp() * SECOND


@pytest.mark.parametrize("length", ["1M", "30 M", "1MS"])
def test_a_capital_m_is_never_a_minute(length):
    for parse in (parse_window, parse_duration):
        with pytest.raises(ShoalError, match="mo for calendar months"):
            parse(length)
