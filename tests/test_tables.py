"""Tables as people save them."""

import numpy as np
import pytest

from jaxneuro.io import read_pairs, read_responses, read_wiring, tables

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
        (CLEAN.replace("2.5", "many"), "line 3: weight 'many' is not a finite number"),
        (CLEAN.replace("2.5", ""), "line 3: weight '' is not a finite number"),
        (CLEAN.replace("2.5", '"1,234"'), "line 3: weight '1,234' is ambiguous"),
        (CLEAN.replace("2.5", "2,5"), "line 3: 8 fields, but the header has 7"),
        ("pre;post;type;weight\nA;B;chemical;1.200", "line 2: weight '1.200' is ambiguous"),
        (CLEAN.replace("NA,1e3", "NA\0,1e3"), "line 4: pre .* has a control character"),
        (CLEAN.replace("1.5,+,,a", '1.5,+,,"a'), "is not a table"),
        (CLEAN.replace("electrical", "ephaptic"), "line 5: type 'ephaptic' must be one of"),
        (CLEAN.replace("0.25", "-1"), "line 5: weight '-1' is negative"),
        (CLEAN.replace("1.5", "-1.5"), "line 2: .* the sign is \\+"),
        (CLEAN.replace("NA,1e3", ",1e3"), "line 4: pre '' is blank"),
        (CLEAN + "115,NA,chemical,1,,,\n", "line 6: .* repeats an earlier row"),
        (CLEAN + "115,NA,electrical,9,,,\n", "line 6: .* describes differently"),
        (CLEAN + "115,1e3,electrical,9,,,a\n", "tie 'a' joins chemical synapses to gap junctions"),
        (CLEAN.replace("sign", "weight"), "more than one column named weight"),
        (CLEAN.encode("utf-16"), "not UTF-8 text"),
    ],
)
def test_faults_name_the_file_the_line_and_the_cause(text, message, tmp_path):
    with pytest.raises(ValueError, match=f"wiring.csv.*{message}"):
        wiring_from(text, tmp_path)


def test_a_table_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(tables.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="larger than the limit"):
        read_wiring(tmp_path / "huge.csv")


def test_responses_skip_blanks_and_name_unknown_cells(tmp_path):
    path = tmp_path / "responses.csv"
    path.write_text("stimulated,recorded,response\nAVAL,AVAR,0.5\nAVAR,AVAL,\nAVAR,AVBL,-1e-2\n")
    responses = read_responses(path)
    assert (responses.response.tolist(), responses.trials.tolist()) == ([0.5, -0.01], [1, 1])
    with pytest.raises(
        ValueError, match=r"line 4, column recorded: Unknown cell 'AVBL'. Did you mean 'AVAL'"
    ):
        read_responses(path, ["AVAL", "AVAR"])


def test_text_stays_text(tmp_path):
    names = ["=1+1", "@a", "-x", "007", "a,b"]
    tables.write_table(
        tmp_path / "out.csv", {"stimulated": names, "recorded": names, "prediction": -np.ones(5)}
    )
    assert (tmp_path / "out.csv").read_text().splitlines()[1] == "'=1+1,'=1+1,-1"
    assert read_pairs(tmp_path / "out.csv", names)[0].tolist() == names


def test_the_real_connectome(data):
    wiring = read_wiring(data / "worm_atlas" / "wiring.csv")
    assert (len(wiring.cells), (~wiring.electrical).sum(), wiring.electrical.sum()) == (
        300,
        3669,
        2174 // 2,
    )
