"""Tables as people save them."""

import datetime
import re
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from jaxneuro.core.checks import unknown
from jaxneuro.io import (
    columns,
    read_pairs,
    read_recordings,
    read_responses,
    read_stimuli,
    read_wiring,
    rows,
    write_table,
)

CLEAN = """pre,post,type,weight,sign,fixed,tie
115,NA,chemical,1.5,+,,a
115,1e3,chemical,2.5,,,a
NA,1e3,chemical,3,-,true,
NA,115,electrical,0.25,,,
"""
FORMS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "title and blank rows": "Wiring, from EM\n\n" + CLEAN.replace("\n", "\n,,,,,,\n\n"),
    "case and spaces": CLEAN.replace("pre,", " Pre ,")
    .replace(",", ", ")
    .replace("chemical", "Chemical"),
    "synapses for weight": CLEAN.replace("weight", "Synapses"),
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "junction in both directions": CLEAN + "115,NA,electrical,0.25,,,\n",
}


def wiring_from(text, tmp_path):
    (tmp_path / "wiring.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_wiring(tmp_path / "wiring.csv")


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_circuit(form, tmp_path):
    wiring = wiring_from(FORMS[form], tmp_path)
    circuit = wiring.circuit()
    assert circuit.cells == ("115", "1e3", "NA")
    assert circuit.weights().tolist() == [[[0, 2, 2], [0, 0, 0], [0, -3, 0]]]
    assert circuit.electrical.unwrap().matrix().tolist() == [
        [-0.25, 0, 0.25],
        [0, 0, 0],
        [0.25, 0, -0.25],
    ]
    assert wiring.fixed.tolist() == [False, False, True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("weight", "size"), "has no column 'weight'"),
        ("", "has no column 'pre'"),
        (CLEAN.splitlines()[0], "has a header but no rows"),
        (CLEAN.replace("2.5", "many"), "row 3: weight 'many' is not a finite number"),
        (CLEAN.replace("2.5", ""), "row 3: weight '' is not a finite number"),
        (CLEAN.replace("2.5", '"1,234"'), "row 3: weight '1,234' is ambiguous"),
        (CLEAN.replace("2.5", "2,5"), "row 3: 8 fields, but the header has 7"),
        ("pre;post;type;weight\nA;B;chemical;1.200", "row 2: weight '1.200' is ambiguous"),
        (CLEAN.replace("NA,1e3", "NA\0,1e3"), "row 4: has a NUL character"),
        (CLEAN.replace("NA,1e3", '"N\nA",1e3'), "row 4: pre .* has a control character"),
        (CLEAN.replace("NA,1e3", "7.20576E+17,1e3"), "row 4: .* made a number by a spreadsheet"),
        (CLEAN.replace("2.5", "2_5"), "row 3: weight '2_5' is not a finite number"),
        (CLEAN.replace("1.5,+,,a", '1.5,+,,"a'), "row 2: .* quotation marks"),
        (CLEAN.replace("electrical", "ephaptic"), "row 5: type 'ephaptic' must be one of"),
        (CLEAN.replace("0.25", "-1"), "row 5: weight '-1' is negative"),
        (CLEAN.replace("1.5", "-1.5"), "row 2: .* the sign is \\+"),
        (CLEAN.replace("NA,1e3", ",1e3"), "row 4: pre '' is blank"),
        (CLEAN + "115,NA,chemical,1,,,\n", "row 6: .* repeats an earlier row"),
        (CLEAN + "115,NA,electrical,9,,,\n", "row 6: .* describes differently"),
        (CLEAN + "115,1e3,electrical,9,,,a\n", "tie 'a' joins chemical synapses to gap junctions"),
        (CLEAN.replace("sign", "weight"), "more than one column named weight"),
        (CLEAN.encode("utf-16"), "not UTF-8 text"),
    ],
)
def test_faults_name_the_file_the_row_and_the_cause(text, message, tmp_path):
    with pytest.raises(ValueError, match=f"wiring.csv.*{message}"):
        wiring_from(text, tmp_path)


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("\nA,B,chemical,_1", "row 2: weight '_1' is not a finite number"),
        ("\n\ufeffA,B,chemical,1", "row 2: pre .* has an invisible character"),
        (",Reversal (mV)\nA,B,chemical,1,-20", r"'Reversal \(mV\)'.* name it just reversal"),
        ("," * 2**14 + "\n" * 2**20, "16,388 columns wide, and nearly all empty"),
    ],
    ids=["underscore", "files joined", "unit", "far corner"],
)
def test_what_could_pass_unseen_is_refused(rest, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        wiring_from("pre,post,type,weight" + rest, tmp_path)


def test_a_table_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(rows.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="larger than the limit"):
        read_wiring(tmp_path / "huge.csv")


def test_responses_skip_blanks_and_name_unknown_cells(tmp_path):
    path = tmp_path / "responses.csv"
    path.write_text("stimulated,recorded,response\nAVAL,AVAR,0.5\nAVAR,AVAL,\nAVAR,AVBL,-1e-2\n")
    responses = read_responses(path)
    assert (responses.response.tolist(), responses.trials.tolist()) == ([0.5, -0.01], [1, 1])
    with pytest.raises(
        ValueError, match=r"row 4, column recorded: Unknown cell 'AVBL'. Did you mean 'AVAL'"
    ):
        read_responses(path, ["AVAL", "AVAR"])


def test_rows_keep_their_words_and_numbers_across_batches(tmp_path, monkeypatch):
    whole = wiring_from(FORMS["title and blank rows"], tmp_path)
    monkeypatch.setattr(columns, "_BATCH", 10)
    np.testing.assert_equal(vars(wiring_from(FORMS["title and blank rows"], tmp_path)), vars(whole))
    for fault in ("0.25,,,,,9", "many"):
        with pytest.raises(ValueError, match="row 15: "):
            wiring_from(FORMS["title and blank rows"].replace("0.25", fault), tmp_path)


def test_a_mistyped_name_is_found_among_a_flys():
    numbers = np.random.default_rng(0).integers(10**8, size=140_000)
    names = [f"7205759406{number:08}" for number in numbers]
    typed = names[77_777][:13] + "x" + names[77_777][14:]
    assert f"Did you mean {names[77_777]!r}" in str(unknown("cell", typed, names))


NAMES = ["=1+1", "'=1+1", "'tis", "@a", "-x", "007", "1e3", "NA", "a,b", "$x$"]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx"])
def test_names_and_numbers_survive_writing(suffix, tmp_path):
    path = tmp_path / f"out.{suffix}"
    table = {"trial": NAMES, "time": 86400 + np.arange(10) / 1024}
    table |= {name: np.append(-np.arange(9.0) / 8, np.nan) for name in NAMES}
    write_table(path, table)
    pd.testing.assert_frame_equal(read_recordings(path, NAMES), pd.DataFrame(table))


def test_text_stays_text(tmp_path):
    table = {"stimulated": NAMES, "recorded": NAMES, "=x": np.full(10, -0.1, np.float32)}
    for suffix in ("csv", "tsv", "xlsx"):
        write_table(tmp_path / f"out.{suffix}", table)
        assert read_pairs(tmp_path / f"out.{suffix}", NAMES)[0].tolist() == NAMES
    for suffix, mark in (("csv", ","), ("tsv", "\t")):
        lines = (tmp_path / f"out.{suffix}").read_text().splitlines()
        assert [line.split(mark) for line in lines[:2]] == [
            ["stimulated", "recorded", "'=x"],
            ["'=1+1", "'=1+1", "-0.1"],
        ]
    header, first, *_ = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [(x.value, x.data_type) for x in (header[2], *first[1:])] == [
        ("=x", "s"),
        ("=1+1", "s"),
        (-0.1, "n"),
    ]


SHEET = [
    ["Wiring, from EM"],
    [],
    [" Pre", "POST", "type", "weight", "sign", "fixed", "tie"],
    [115, "NA", "chemical", 1.5, "+", None, "a", "a note"],
    ["115", "1e3", "chemical", "2,5", None, False, "a"],
    [],
    ["NA", "1e3", "chemical", 3, -1, True],
    ["NA", 115, "electrical", 0.25],
]


def workbook(tmp_path, sheets, edits=(), formats=(), **cells):
    """A workbook with some cells changed, and with edits to its XML that openpyxl cannot make."""
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    for title in sheets:
        sheet = book.create_sheet(title)
        for row in SHEET:
            sheet.append(row)
        for place, value in cells.items():
            sheet[place] = value
        for place, form in formats:
            sheet[place].number_format = form
    book.save(tmp_path / "plain.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "plain.xlsx") as plain,
        zipfile.ZipFile(tmp_path / "wiring.xlsx", "w") as edited,
    ):
        for name in plain.namelist():
            content = plain.read(name).decode()
            for old, new in edits if name.endswith("sheet2.xml") else ():
                content, count = re.subn(old, new, content)
                assert count
            edited.writestr(name, content)
    return tmp_path / "wiring.xlsx"


def test_a_workbook_gives_the_clean_files_wiring(tmp_path):
    edits = [
        ("<v>115</v>", "<v>115.0</v>"),
        (r"<f>1\+2</f><v ?/?>(</v>)?", "<f>1+2</f><v>3</v>"),
        ('<c r="G7"', '<c r="G7" t="str"'),
        ('dimension ref="[^"]*"', 'dimension ref="A1:B2"'),
    ]
    wiring = read_wiring(workbook(tmp_path, ["edges"], edits, D7="=1+2", G7='=""'))
    np.testing.assert_equal(vars(wiring), vars(wiring_from(CLEAN, tmp_path)))
    assert "007" in read_wiring(workbook(tmp_path, ["edges"], formats=[("A7", "000")], A7=7)).cells


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"D7": "=1+2"}, "sheet 'edges', row 7: weight is a formula with no saved result"),
        ({"G7": "=A1"}, "row 7: tie is a formula with no saved result"),
        ({"D7": "#DIV/0!"}, "row 7: weight '#DIV/0!' is not a finite number"),
        ({"D7": True}, "row 7: weight 'TRUE' is not a finite number"),
        ({"A7": "#N/A"}, "row 7: pre '#N/A' is a spreadsheet's error"),
        ({"A7": datetime.date(2024, 3, 1)}, "row 7: pre is stored as a date"),
        ({"A7": 720575940612345678}, "row 7: pre .* was made a number"),
        ({"B7": 1000, "formats": [("B7", "0.00E+00")]}, "row 7: post .* was made a number"),
        ({"D3": "size"}, "sheet 'edges' has no column 'weight'"),
        ({"sheets": ["old", "new"]}, "ambiguous: the sheets 'old' and 'new'"),
        ({"edits": [("</sheetData>", "")]}, "is damaged"),
        ({"edits": [('<row r="8"', '<row r="9999999999"')]}, "a row beyond a sheet's 1,048,576"),
    ],
)
def test_faults_in_a_workbook_are_named(changes, message, tmp_path):
    with pytest.raises(ValueError, match=f"wiring.xlsx.*{message}"):
        read_wiring(workbook(tmp_path, **{"sheets": ["edges"]} | changes))


def test_workbooks_that_cannot_be_read_say_why(tmp_path, monkeypatch):
    for name, message in (("a.xlsx", "not an xlsx workbook"), ("a.xls", "Use .xlsx or .csv")):
        (tmp_path / name).write_text(CLEAN)
        with pytest.raises(ValueError, match=message):
            read_wiring(tmp_path / name)
    workbook(tmp_path, ["edges"])
    monkeypatch.setattr(rows, "MAX_BYTES", (tmp_path / "plain.xlsx").stat().st_size)
    with pytest.raises(ValueError, match="once unpacked, is larger than the limit"):
        read_wiring(tmp_path / "plain.xlsx")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(ValueError, match=r"jaxneuro\[xlsx\]"):
        read_wiring(tmp_path / "plain.xlsx")


def timed(reader, text, tmp_path):
    (tmp_path / "timed.csv").write_text(text)
    return reader(tmp_path / "timed.csv", ["115", "NA", "AVAL", "Pd", "PD"])


@pytest.mark.parametrize(
    ("title", "seconds"), [("Time (s)", 30), ("time [ms]", 0.03), ("time_ms", 0.03), ("t", None)]
)
def test_times_are_read_in_the_unit_of_their_header(title, seconds, tmp_path):
    (path := tmp_path / "t.csv").write_text(f"trial,{title},A\n1,30,5\n")
    if seconds is None:
        with pytest.raises(ValueError, match="no column 'time'"):
            read_recordings(path, ["A"])
    else:
        assert read_recordings(path, ["A"]).values.tolist() == [["1", seconds, 5]]


def test_a_synapses_time_constant_may_be_in_milliseconds(tmp_path):
    assert wiring_from("pre,post,type,weight,Tau (ms)\nA,B,chemical,1,5", tmp_path).tau == [0.005]


def test_stimuli(tmp_path):
    text = "Trial;cell;start;stop;amplitude\n01;115;0,5;1,234;-2\n1;NA;0;1;1e-3\n"
    assert timed(read_stimuli, text, tmp_path).to_dict("list") == {
        "trial": ["01", "1"],
        "cell": ["115", "NA"],
        "start": [0.5, 0],
        "stop": [1.234, 1],
        "amplitude": [-2, 0.001],
    }
    with pytest.raises(ValueError, match="row 2: stop '0,4' is before the start"):
        timed(read_stimuli, text.replace("1,234", "0,4"), tmp_path)
    with pytest.raises(ValueError, match="row 3, column cell: Unknown cell 'N'"):
        timed(read_stimuli, text.replace("NA", "N"), tmp_path)


def test_recordings_take_the_wirings_names_and_keep_their_order(tmp_path):
    text = ",Unnamed: 0,Trial,TIME, aval ,PD,115,\n0,5,b,0.2,1,,3,\n1,6,NA,0.2,NaN,2,4,\n"
    expected = {"trial": ["b", "NA"], "time": 0.2, "AVAL": [1, np.nan], "PD": [np.nan, 2]}
    pd.testing.assert_frame_equal(
        timed(read_recordings, text, tmp_path), pd.DataFrame(expected | {"115": [3.0, 4.0]})
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trial,time,AVAR\na,0,1", "column 3 .* Unknown cell 'AVAR'. Did you mean 'AVAL'"),
        ("trial,time,pd\na,0,1", "'pd' could be 'Pd' or 'PD'"),
        ("trial,time,AVAL,aval\na,0,1,2", "column 4 .* second column for the cell 'AVAL'"),
        ("trial,time,NA\na,0,1\nb,0,1\na,0.0,2", "row 4: time '0.0' repeats"),
        ("trial,time,NA\na,0,", "has no values"),
        ("trial,time\na,0", "has no values"),
        ("trial,time,NA,\na,0,1,\na,1,1,2", "column 4 .* has no name, but row 3"),
        ("trial,time,NA\n,0,1", "row 2: trial '' is blank"),
        ("trial,time,NA\na,0,high", "row 2: NA 'high' is not a finite number"),
        ("trial;time;NA\n0.5;0;1.234", "row 2: NA '1.234' is ambiguous"),
        ("trial;time;NA\na;0,5;1.234", "'1.234' is ambiguous"),
        ("trial\ttime\tNA\na\t0,5\t1.234", "'1.234' is ambiguous"),
        ("trial;time;NA\na;0.5;1,234", "'1,234' is ambiguous"),
        ("trial;time;NA;115\na;0.5;0,5;1,234", "'1,234' is ambiguous"),
    ],
)
def test_faults_in_recordings_are_named(text, message, tmp_path):
    with pytest.raises(ValueError, match=f"timed.csv.*{message}"):
        timed(read_recordings, text, tmp_path)


@pytest.mark.parametrize("row", ["1.1;0,5;1,234", "a;0.5;1.234", "a;0,125;1,234"])
def test_any_column_of_numbers_settles_the_decimal_mark(row, tmp_path):
    assert timed(read_recordings, f"trial;time;NA\n{row}", tmp_path)["NA"].tolist() == [1.234]


def test_thousands_are_read_where_they_can_be_nothing_else(tmp_path):
    text = "trial;time;NA\na;0;1.234,5\na;1;-1,234.5\na;2;1\xa0234,5\na;3;1.234.567\n"
    assert timed(read_recordings, text, tmp_path)["NA"].tolist() == [
        1234.5,
        -1234.5,
        1234.5,
        1234567,
    ]
    with pytest.raises(ValueError, match="row 2: NA '1,234,5' is not a finite number"):
        timed(read_recordings, text.replace("1.234,5", "1,234,5"), tmp_path)


def test_the_real_connectome(data):
    wiring = read_wiring(data / "worm_atlas" / "wiring.csv")
    assert (len(wiring.cells), (~wiring.electrical).sum(), wiring.electrical.sum()) == (
        300,
        3669,
        2174 // 2,
    )
