import csv
import gzip
import io
import random
from datetime import UTC, date, datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

from shoal import ShoalError
from shoal.connectors.files import inputs, sorting
from shoal.connectors.files.graphs import read_graph
from shoal.connectors.files.log import read_log
from shoal.connectors.files.pace import suggest_window
from shoal.connectors.files.reading import Reading
from shoal.stream.durations import Window

CLEAN = "time,source,target\n10,ann,bob\n20,bob,cy\n30,cy,ann\n"
BODY = CLEAN.partition("\n")[2]
ROWS = [(10, "ann", "bob"), (20, "bob", "cy"), (30, "cy", "ann")]
MOMENT = datetime(2024, 1, 31, 14, 5, 9, tzinfo=UTC).timestamp()
MIDNIGHT = datetime(2024, 1, 31, tzinfo=UTC).timestamp()


def rows_of(data, *reading, **more):
    with read_log(data, Reading(*reading, **more)) as log:
        return [
            (time / 1e6, str(source), str(target))
            for batch in log.batches()
            for time, source, target in zip(*(column.tolist() for column in batch[:3]), strict=True)
        ]


SPELLINGS = {
    **{
        f"separator {s!r}": CLEAN.replace(",", s) for s in (";", "\t", " ", "|", "   ", " , ", ", ")
    },
    "tabs and spaces": "time source target\n10\tann bob \n 20 bob\tcy\n30 cy ann\n",
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
    "comments": "# it's 5\" long\n" + CLEAN.replace("20,", "#15,x,y\n  # note, one, two\n20,"),
    "title": "Contacts, by day, in 2024\nExported by: ann\n\n" + CLEAN,
    "title without a header": "Contacts in spring\n\n" + BODY,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "quotes": '"time","source","target"\n"10","ann","bob"\n20, "bob" ,cy\n30,cy,"ann"\n',
    "case and order": 'Dst,note, T ,FROM\nbob,,10,ann\ncy,x,20,bob\nann,"a\nb",30,cy\n',
    "short rows": "t,i,j,note\n10,ann,bob\n20,bob,cy,x\n30,cy,ann\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "header as a comment": "# source target time\nann bob 10\nbob cy 20\ncy ann 30\n",
    "no header": BODY,
    "two files joined": CLEAN.replace("30,", "time,source,target\n30,"),
    "unsorted": "time,source,target\n30,cy,ann\n10,ann,bob\n20,bob,cy\n",
    "weight 0": "t,i,j,Weight\n10,ann,bob,1\n15,x,y,0.0\n20,bob,cy,.5\n30,cy,ann,2e3\n",
    "decimal comma": "t;i;j;w\n10,0;ann;bob;1\n15;x;y;0,0\n20;bob;cy;0,5\n30;cy;ann;2\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "JSON Lines": '\ufeff{"Time": 10, "from": "ann", "to": "bob", "x": [1]}\r\n\n'
    '{"target": "cy", "source": "bob", "t": "20"}\n{"time": 30.0, "edges": [["cy", "ann"]]}',
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_file_as_people_save_it(saved, name):
    assert rows_of(saved(SPELLINGS[name])) == ROWS


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("", "time,source,target"),
        ("Some title\n", "time,source,target"),
        ("time,source,target\n", "source,target,time"),
        ("when,caller,callee\n", "time,source,target"),
        ("when,caller,callee\n", "when,caller,callee"),
        ("when,Caller,target\n", "time=when, source=caller"),
        ("when,caller,to\n", {"time": "when", "source": "caller"}),
    ],
)
def test_columns_can_be_named(saved, header, columns):
    assert rows_of(saved(header + BODY), columns) == ROWS


def test_columns_can_be_skipped(saved):
    assert rows_of(saved("9 1 2 30 more words\n9 2 3 40\n"), "_,source,target,time") == [
        (30, "1", "2"),
        (40, "2", "3"),
    ]
    assert rows_of(saved("t,i,j,weight\n1,a,b,-5\n"), "weight=") == [(1, "a", "b")]


IDS = ["00123", "123", "None", "NA", "nan", "12345678901234567890", "1.0", "1e3", "0x1F", "+5"]
IDS += ["-0", "0", "-7", "a,b", 'say "hi"', "é", "#tag", "two\nlines"]


@pytest.mark.parametrize("name", IDS)
def test_ids_are_text_as_written(saved, name):
    text = io.StringIO()
    csv.writer(text).writerows([("time", "source", "target"), (1, name, 5), (2, 5, 123)])
    assert rows_of(saved(text.getvalue())) == [(1, name, "5"), (2, "5", "123")]


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("Date,Time,from,to\n31/01/2024,14:05:09,1,2\n", None),
        ("time source target\n2024-01-31 14:05:09 1 2\n", None),
        ("1 2 2024-01-31 14:05:09\n", "source,target,time"),
        ("2024-01-31 14:05:09 1 2\n", "time,source,target"),
        ("2024 contact log\n\n1706709909 1 2\n", "time,source,target"),
        ("% sym unweighted\n% 1 2 2\n1 2 1706709909\n", "source,target,time"),
    ],
)
def test_dates_in_two_fields_and_titles_as_wide_as_the_table(saved, content, columns):
    assert rows_of(saved(content), columns) == [(MOMENT, "1", "2")]


@pytest.mark.parametrize("pairs", ["u v,v w,w u", "a b,b c,i j,j a", "go to,from to,to be"])
def test_nodes_may_have_the_names_of_columns(saved, pairs):
    edges = read_graph(saved(pairs.replace(",", "\n"))).edges
    read = zip(edges.source.tolist(), edges.target.tolist(), strict=True)
    assert ",".join(map(" ".join, read)) == pairs


def test_a_first_row_that_may_be_a_header(saved):
    path = saved("left,right\nann,bob\nbob,cy\n")
    with pytest.raises(ShoalError, match="--columns left,right for a header"):
        read_graph(path)
    assert read_graph(path, Reading("left,right")).edges.source.tolist() == ["ann", "bob"]
    assert read_graph(path, Reading("source,target")).edges.source.tolist() == [
        "left",
        "ann",
        "bob",
    ]


def test_hashtags_in_the_first_column_are_names(saved):
    log = saved("source,target,time\n# a comment\n#tea,#cake,1\nann,#tea,2\n")
    assert rows_of(log) == [(1, "#tea", "#cake"), (2, "ann", "#tea")]


def test_json_ids_of_any_type(saved):
    log = saved('{"t":1,"i":12345678901234567890123,"j":"007"}\n{"t":2,"i":7,"j":8}\n')
    assert rows_of(log) == [(1, "12345678901234567890123", "007"), (2, "7", "8")]


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        *[(f"{MOMENT * scale:.0f}", MOMENT) for scale in (1, 1e3, 1e6, 1e9)],
        ("1706709909.25", MOMENT + 0.25),
        ("1706709909999999999", MOMENT + 0.999999),
        ("-3", -3),
        ("0.3", 0.3),
        ("2024-01-31T14:05:09", MOMENT),
        ("2024-01-31 14:05:09Z", MOMENT),
        ("2024-01-31 15:35:09+01:30", MOMENT),
        ("2024-01-31 14:05:09.123456789 UTC", MOMENT + 0.123456),
        ("2024/01/31 14:05:09", MOMENT),
        ("31.01.2024 14:05:09", MOMENT),
        ("1/31/24 2:05:09 PM", MOMENT),
        ("1/31/2024 12:00 AM", MIDNIGHT),
        ("Wed, 31 Jan 2024 09:05:09 -0500", MOMENT),
        ("31/Jan/2024:14:05:09 +0000", MOMENT),
        ("Wed, 31 Jan 2024 06:05:09 -0800 (PST)", MOMENT),
        ("31 Jan 2024 09:05:09 EST", MOMENT),
        ("Wed Jan 31 14:05:09 2024", MOMENT),
        ("Wed Jan 31 15:05:09 +0100 2024", MOMENT),
        ("2024-02", MIDNIGHT + 86400),
        ("14:05:09.250000400", MOMENT - MIDNIGHT + 0.25),
        ("2:05 PM", MOMENT - MIDNIGHT - 9),
        ("January 31, 2024", MIDNIGHT),
        ("2024-01-31", MIDNIGHT),
        ("20240131", MIDNIGHT),
        ("20240131140509", MOMENT),
        ("20240131T140509Z", MOMENT),
    ],
)
def test_times(saved, written, seconds):
    [(time, *_)] = rows_of(saved(f"time\tsource\ttarget\n{written}\ta\tb\n"))
    assert time == pytest.approx(seconds, abs=1e-6, rel=0)


def test_one_date_settles_the_order_of_day_and_month(saved):
    log = "time,source,target\n01/02/2024,a,b\n"
    january, february = MIDNIGHT - 29 * 86400, MIDNIGHT + 86400
    assert rows_of(saved(log + "13/02/2024,a,b\n"))[0][0] == february
    assert rows_of(saved(log + "02/13/2024,a,b\n"))[0][0] == january
    assert rows_of(saved(log), date_order="mdy")[0][0] == january


def test_the_unit_can_be_given(saved):
    assert rows_of(saved("t,i,j\n1500,a,b\n"), time_unit="ms") == [(1.5, "a", "b")]
    assert rows_of(saved("t,i,j\n45322.586909722,a,b\n"), time_unit="spreadsheet")[0][0] == MOMENT


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 2 3\n4 5 6\n", r"first row: 1 2 3\n.*--columns and the words time, source"),
        ("1 2 1082040961\n", "--columns source,target,time"),
        ("when,source,target\n1,a,b\n", "no time column among when, source, target.*time=NAME"),
        ("a,b\nb,c\n", "needs the columns time, source, target"),
        (CLEAN + "\n# note\n40,ann\n", "line 7: expected 3 fields, found 2"),
        (CLEAN + "40,Lee, Ann,bob\n", "line 5: expected 3 fields, found 4"),
        (CLEAN + "40,,bob\n", "line 5: the source is missing"),
        (CLEAN + ",ann,bob\n", "line 5: the time is missing"),
        (CLEAN + "soon,ann,bob\n", "line 5: the time 'soon'"),
        (CLEAN + "nan,ann,bob\n", "line 5: the time 'nan'"),
        (CLEAN + "1e30,ann,bob\n", "line 5: the time '1e30' is out of range"),
        (CLEAN + '40,ann,"bob\n50,a,b\n', "line 5: a quote is not closed"),
        ("soon,ann,bob\n" + BODY, "line 1: the time 'soon'"),
        (CLEAN + "#N/A,ann,bob\n", "line 5: the time '#N/A'"),
        ("t,i,j\n45322.586909722,a,b\n", "line 2: .*--time-unit spreadsheet"),
        ("date,i,j\n45322,a,b\n45323,a,b\n", "line 2: .*--time-unit spreadsheet"),
        ("t,i,j\n23:59:58,a,b\n00:00:01,a,b\n", "line 3: .*past midnight"),
        ("t,i,j\n31 Jan 2024 09:05:09 CET,a,b\n", "line 2: the time"),
        ('t,i,j\n"<[2019.0, 2020.0]>",a,b\n', r"line 2: .*2019.0, 2020.0.* is a list of times"),
        ("t,i,j,w\n1,a,b,\n2,a,c,NaN\n", "line 3: the weight 'NaN'.*--no-weights"),
        ("t,i,j,op\n1,a,b,add\n2,a,b,drop\n", "line 3: the op 'drop'.*--columns op="),
        ("t,i,j\n1,,\n2,a,b\nsoon,a,b\n", "line 4: the time 'soon'"),
        ("5,dee\n" + BODY, "line 1: expected 3 fields"),
        ("t,i,j\n1706709909,a,b\n1706709910,a,b\n1706709911000,a,b\n", "line 4.*--time-unit"),
        ("t,i,j\n01/02/2024,a,b\n", "line 2: .* ambiguous.*--date-order"),
        ("t,i,j\n13/02/2024,a,b\n02/13/2024,a,b\n", "line 3: .* order dmy"),
        ("t,i,j\n2024-02-01,a,b\n2024-02-30,a,b\n", "line 3: the time '2024-02-30'"),
        ("t,i,j\n2024-02-01 10:00 EST,a,b\n", "line 2: the time"),
        ("t,i,j,w\n1,a,b,1\n2,a,c,-1\n", r"line 3: the weight '-1' of the edge \(a, c\)"),
        ("t;i;j;w\n1;a;b;1,234\n", "line 2: the weight '1,234'"),
        (CLEAN.encode() + b"40,Zo\xeb,bob\n", "line 5: not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ('{"t":1,"i":1,"j":2}\n\n{"t":1,"i":null,"j":2}\n', "line 3: the source is missing"),
        ('{"t":1,"i":1,"j":2}\n{"t":1,"i":1}\n', "line 2, has no target"),
        ('{"t":1,"i":1,"j":2}\n{"t":1,\n', "line 2: expected one JSON object"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut-off gzip"),
        (b"PAR1 and then nothing", "not a readable Parquet file"),
        ("", "is empty"),
        ("time,source,target\n", "has no rows"),
    ],
)
def test_a_bad_file_is_refused_by_name(saved, content, message):
    with pytest.raises(ShoalError, match=message):
        rows_of(saved(content))


def test_frames_and_parquet(tmp_path):
    columns = {"dst": ["007", "b"], "src": [1, 2], "n": [0, 0]}
    moments = pd.to_datetime([MOMENT, MIDNIGHT], unit="s", utc=True).tz_convert("Asia/Tokyo")
    frame = pd.DataFrame({**columns, "timestamp": moments})
    frame.to_parquet(path := tmp_path / "log.bin")
    for data in (frame, path, pl.from_pandas(frame), pa.table(frame)):
        assert rows_of(data) == [(MIDNIGHT, "2", "b"), (MOMENT, "1", "007")]
    assert rows_of({"date": [date(2024, 1, 31)], "i": [1], "j": [2]}) == [(MIDNIGHT, "1", "2")]
    pyarrow.parquet.write_table(pa.table({**columns, "t": [1, None]}), path)
    with pytest.raises(ShoalError, match="row 2: the time is missing"):
        rows_of(path)


@pytest.mark.parametrize("seed", range(6))
def test_a_shuffled_file_larger_than_memory(saved, monkeypatch, tmp_path, seed):
    monkeypatch.setattr(inputs, "BLOCK_BYTES", 3000)
    monkeypatch.setattr(sorting, "MEMORY_BYTES", 10_000)
    monkeypatch.setattr(sorting, "BATCH_ROWS", 1)
    monkeypatch.setattr(sorting, "_ROWS_PER_RUN", 8)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    draw = random.Random(seed)
    names = [*map(str, range(2000)), *IDS[: 6 * seed]]
    rows = [(draw.randrange(4**seed), *draw.choices(names, k=2)) for _ in range(3000)]
    text = io.StringIO()
    ending = ["\n", "\r\n"][seed % 2]
    csv.writer(text, lineterminator=ending).writerows([("t", "i", "j"), *rows])
    path = saved(text.getvalue())
    assert rows_of(path) == sorted(rows, key=lambda row: row[0])
    with read_log(path) as log:
        assert list(tmp_path.glob("shoal-sort-*/*"))
        sizes = {number: len(edges.source) for number, edges in log.snapshots(Window(3_000_000))}
    assert sizes == pd.Series([row[0] // 3 for row in rows]).value_counts().to_dict()
    line = text.getvalue().count("\n") + 1
    with pytest.raises(ShoalError, match=f"line {line}: "):
        rows_of(saved(text.getvalue() + "1,a"))
    assert list(tmp_path.iterdir()) == [path]


def test_carriage_returns_across_blocks(saved, monkeypatch):
    monkeypatch.setattr(inputs, "BLOCK_BYTES", 64)
    assert rows_of(saved((CLEAN + BODY * 49).replace("\n", "\r"))) == sorted(ROWS * 50)


@pytest.mark.parametrize(
    ("times", "window"),
    [
        ([0, 1, 2, 5], "1s"),
        ([20, 40, 60, 70, 5000, 5020], "20s"),
        ([86400 * day for day in range(9)], "1d"),
        ([7], "1s"),
        ([86400 * day for day in (2, 4, 10, 16, 21, 27)], "1d"),
        (random.Random(0).choices(range(40_000), k=30_000), "1m"),
        (pd.date_range("2016-01-01", periods=60, freq="MS"), "1mo"),
        (pd.date_range("2016-01-01", periods=9, freq="QE"), "1q"),
        (pd.date_range("2016-01-01", periods=5, freq="YS"), "1y"),
        (pd.date_range("2016-01-04", periods=30, freq="7D"), "1w"),
        (random.Random(0).sample(range(30 * 86400), 20_000), "1h"),
        (range(0, 3_000_000, 20), "1h"),
    ],
)
def test_a_window_is_picked(times, window):
    with read_log({"t": list(times), "i": [1] * len(times), "j": [2] * len(times)}) as log:
        assert str(suggest_window(log)) == window


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("ann,bob,2\nbob,cy,1\n", "g.csv"),
        ("Source;Target;Type;Weight\nann;bob;x;2\nbob;cy;x;1\n", "g.csv"),
        (
            'graph [ node [ id 1 label "ann" ] node [ id 2 label "bob" ] node [ id 3 label "cy" ]\n'
            "edge [ source 1 target 2 value 2 ] edge [ source 2 target 3 ] ]",
            "g.GML",
        ),
        (
            '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
            '<key id="w" for="edge" attr.name="weight" attr.type="double"/><graph>'
            '<edge source="ann" target="bob"><data key="w">2</data></edge>'
            '<edge source="bob" target="cy"/></graph></graphml>',
            "g.graphml",
        ),
    ],
)
def test_graphs(saved, content, name):
    edges = read_graph(saved(content, name)).edges
    assert [column.tolist() for column in edges[:3]] == [["ann", "bob"], ["bob", "cy"], [2, 1]]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("1 2 3\n2 3 1\n", "g.txt", "--columns and the words source, target, weight"),
        ("left,right\n1,2\n2,3\n", "g.csv", "--columns source=NAME,target=NAME"),
        ("graph [ node [", "g.gml", "cannot read"),
        ("<graphml", "g.graphml", "cannot read"),
    ],
)
def test_a_bad_graph_is_refused(saved, content, name, message):
    with pytest.raises(ShoalError, match=message):
        read_graph(saved(content, name))
