"""Every reader gives a sound result or an error that names the file, whatever the file holds.

The mutations are seeded, and run in a child process under caps on memory and on CPU time. For a
longer campaign, run `python tests/test_fuzz.py FOLDER CASES [SAMPLE ...]`. Each file that shows a
fault stays in the folder.
"""

import contextlib
import csv
import json
import random
import re
import signal
import subprocess
import sys
import warnings
import zipfile
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import h5py
import jax
import numpy as np
import openpyxl
import pandas as pd
import psutil
import pytest
from test_patterns import AMC, ASF

import jaxneuro as jn
from jaxneuro import io
from jaxneuro.core.files import read_arrays

resource = pytest.importorskip("resource")
SECONDS, BYTES = 10, 2**31
"""The most that one file may take."""

CELLS = ["A", "115", "NA"]
TABLES = {
    "wiring": (
        io.read_wiring,
        "pre,post,type,weight,sign,fixed,tie,lower,upper,tau,reversal\n"
        "A,NA,chemical,1.5,+,,a,0.5,9.5,0.01,\nA,115,chemical,2.5,,,a,,,,\n"
        "NA,115,chemical,0.3,-,true,,,,0.2,-20.5\nNA,A,electrical,0.25,,,,,,,\n",
    ),
    "responses": (
        lambda path: io.read_responses(path, CELLS),
        "stimulated,recorded,response,trials\nA,NA,-0.25,3\nNA,115,,1\n115,A,1.5,12\n",
    ),
    "pairs": (lambda path: io.read_pairs(path, CELLS), "stimulated,recorded\nA,NA\n115,A\n"),
    "stimuli": (
        lambda path: io.read_stimuli(path, CELLS),
        "trial,cell,start,stop,amplitude\n1,A,0.1,0.5,2.5\nb,115,0.25,1.5,-3\n",
    ),
    "recordings": (
        lambda path: io.read_recordings(path, CELLS),
        "trial,time,A,115\n1,0.1,0.5,\n1,0.2,-1.5,2.25\nb,0.1,,3.5\n",
    ),
    "target": (io.read_target, "Time (min),x,y\n0.1,0.5,\n0.2,-1.5,2.25\n0.3,7,3.5\n"),
}
SWC = """# synthetic
1 1 0 0 0 5.5 -1
2 1 0 5.5 0 5.5 1
3 1 0 -5.5 0 5.5 1
4 4 0 45.5 0 1.5 2
5 4 30.5 85 0 1.25 4
6 3 -30 85 0 0.5 4
7 2 0 -105.5 0 0.5 1
"""
NUMBERS = ["0", "-1", "2", "99999", "2147483648", "1e39", "1e308", "1e999", "1e-320", "9" * 5000]
WORDS = [*NUMBERS, "", "nan", "-inf", "1,234", "²", "٣", "é", "=A1", "root", "begin", "end", "time"]
MARKS = [*"\0\x01\x0c\x85\ufeff\"',;\t|#:<>&[]{}\r\n", "[" * 5000, "," * 5000, "\n" * 5000]
NODES = [None, True, -1, 3, 0.5, 10**400, float("nan"), "", "0.5", "Frozen", [], {}, [[]], [None]]


def changed(content, rng):
    """A slip of the hand, the program or the disk."""
    at, lines = rng.randrange(len(content) + 1), content.splitlines(keepends=True) or [b""]
    line, words = rng.randrange(len(lines)), list(re.finditer(rb"[\w.+-]+", content))
    match rng.randrange(10):
        case 0:
            return content[:at]
        case 1:
            return content[:at] + rng.randbytes(1) + content[at + 1 :]
        case 2:
            return content[:at] + rng.choice(MARKS).encode() + content[at:]
        case 3:
            return content[:at] + content[at + rng.choice([1, 5, 50]) :]
        case 4:
            return b"".join(lines[:line] + lines[line + 1 :])
        case 5:
            return b"".join([*lines[:line], rng.choice(lines), *lines[line:]])
        case _ if words:
            word, new = rng.choice(words), rng.choice([rng.choice(WORDS).encode(), None])
            new = rng.choice(words)[0] if new is None else new
            return content[: word.start()] + new + content[word.end() :]
    return content


def spoiled(content, rng):
    """With a decimal that is no number any more."""
    if not (
        found := list(re.finditer(rb"-?\d+,\d+" if b";" in content else rb"-?\d+\.\d+", content))
    ):
        return content
    word, form = rng.choice(found), rng.choice([b"%s_", b"_%s", b"%sx", b"--%s", b"%s-", b"1_%s"])
    return content[: word.start()] + form % word[0] + content[word.end() :]


def doubled(content, rng):
    """With a line again, but for one digit, so that the file contradicts itself."""
    lines = content.splitlines(keepends=True)
    at = rng.choice([i for i, line in enumerate(lines) if re.search(rb"\d\s*$", line)])
    return b"".join([*lines[: at + 1], lines[at].rstrip() + b"1\n", *lines[at + 1 :]])


def flipped(content, rng):
    at = rng.randrange(len(content))
    return content[:at] + bytes([content[at] ^ 1 << rng.randrange(8)]) + content[at + 1 :]


def cut(content, rng):
    return content[: rng.randrange(len(content))]


def regrafted(content, rng):
    """JSON that is still JSON, with one node dropped or replaced."""
    tree, places = [json.loads(content)], []
    for node in (nodes := [tree]):
        keys = list(node) if isinstance(node, dict) else range(len(node))
        places += [(node, key) for key in keys]
        nodes += [node[key] for key in keys if isinstance(node[key], dict | list)]
    (node, key), (other, its) = rng.choices(places, k=2)
    node[key] = json.loads(json.dumps(rng.choice([rng.choice(NODES), other[its]])))
    if node is not tree and rng.random() < 0.2:
        del node[key]
    return json.dumps(tree[0]).encode()


def in_a_part(content, rng):
    """A whole archive, with one of its parts changed."""
    source, made = zipfile.ZipFile(BytesIO(content)), BytesIO()
    chosen = rng.choice([*source.namelist(), *["xl/worksheets/sheet1.xml"] * 12])
    with zipfile.ZipFile(made, "w") as archive:
        for name in source.namelist():
            part = source.read(name)
            archive.writestr(name, changed(part, rng) if name == chosen else part)
    return made.getvalue()


def in_the_header(content, rng):
    """A safetensors file with a change to its list of arrays, or to our description."""
    size = int.from_bytes(content[:8], "little")
    header = json.loads(content[8 : 8 + size])
    ours, change = header.pop("__metadata__"), rng.choice([changed, regrafted, regrafted])
    if rng.random() < 0.8:
        ours["jaxneuro"] = change(ours["jaxneuro"].encode(), rng).decode(errors="replace")
    else:
        array = header[rng.choice(sorted(header))]
        array["dtype"] = rng.choice(["F32", "I32", "U32", "BF16", "BOOL", "F8_E4M3", "C64"])
        array["shape"] = rng.choice([[], [4], [0, 2**62], array["shape"], [1] * 70, [2]])
    text = json.dumps({"__metadata__": ours} | header).encode()
    return len(text).to_bytes(8, "little") + text + content[8 + size :]


def in_a_dataset(content, rng):
    """A whole HDF5 file, with something else in the place of one array."""
    with h5py.File(made := BytesIO(content), "r+") as file:
        old = file[name := rng.choice(["neuron_ids", "wt/dFF", "wt/occ1"])][()]
        del file[name]
        kind = rng.choice(["S3", "f2", "c8", "?", "i1", "f4,f4", h5py.string_dtype()])
        match rng.randrange(5):
            case 0:
                file.create_group(name)
            case 1:
                file.create_dataset(name, rng.choice([(), (0,), (10**6,) * old.ndim]), kind)
            case 2:
                file.create_dataset(name, old.shape, kind)
            case 3:
                file[name] = np.full(old.shape, rng.choice([np.inf, np.nan, -1, b"\xff", b"A"]))
            case 4:
                file[name] = h5py.SoftLink(f"/{name}")
    return made.getvalue()


class Sample(NamedTuple):
    read: Callable
    content: bytes
    changes: list[Callable]
    """After which the file may mean something else."""
    damage: list[Callable]
    """After which it is refused, or gives what it gave before."""


def samples(folder):
    found = {}
    for name, (read, text) in TABLES.items():
        forms = {"csv": text, "tsv": text.replace(",", "\t")}
        forms["semicolons.csv"] = text.replace(",", ";").replace(".", ",")
        for suffix, form in forms.items():
            found[f"{name}.{suffix}"] = Sample(read, form.encode(), [changed], [spoiled])
        found[f"{name}.xlsx"] = Sample(read, workbook(text), [in_a_part], [flipped, cut])
    (folder / "whole.asf").write_text(ASF)
    bones, genes = io.read_skeleton(folder / "whole.asf"), np.linspace(-1, 1, 22).round(2).tolist()
    asf, amc = (re.sub(r"(?<=[a-z] )(\d+)(?=[ \n])", r"\1.0", x).encode() for x in (ASF, AMC))
    amc = b":SAMPLES-PER-SECOND 60.0 # in Hz\n" + amc
    networks = json.dumps([{"value": 0.5, "gene": genes}] * 2, indent=1).encode()
    circuit = jn.GradedCircuit("AB", jn.Chemical("A", "B", 0.5, sign=1, tie="a"))
    jn.save(folder / "model", {"c": circuit, "more": (jax.random.key(0), [np.ones(2)])})
    saved = (folder / "model").read_bytes()
    oldest = (Path(__file__).parent / "stored/version-1.safetensors").read_bytes()
    return found | {
        "cell.swc": Sample(io.read_swc, SWC.encode(), [changed], [spoiled, doubled]),
        "bones.asf": Sample(posed, asf, [changed], [spoiled, doubled]),
        "walk.amc": Sample(lambda x: io.read_motion(x, bones), amc, [changed], [spoiled, doubled]),
        "genes.json": Sample(io.read_genes, networks, [changed, regrafted], [spoiled]),
        "atlas.h5": Sample(io.read_atlas, atlas(), [in_a_dataset, flipped], [cut]),
        "model.safetensors": Sample(loaded, saved, [flipped, in_the_header], [cut]),
        "oldest.safetensors": Sample(loaded, oldest, [in_the_header], [cut]),
    }


def workbook(text):
    book, made, steady = openpyxl.Workbook(), BytesIO(), BytesIO()
    for row in csv.reader(text.splitlines()):
        book.active.append([float(x) if re.fullmatch(r"-?[\d.]+", x) else x or None for x in row])
    book.save(made)
    with zipfile.ZipFile(made) as source, zipfile.ZipFile(steady, "w") as archive:
        for name in source.namelist():  # without the time of day, which would change the cases
            part = re.sub(rb"\d{4}-\d\d-\d\dT[\d:]{8}", b"2000-01-01T00:00:00", source.read(name))
            part = part.replace(b"<v>1.5</v>", b"<f>3/2</f><v>1.5</v>")
            archive.writestr(zipfile.ZipInfo(name), part, zipfile.ZIP_DEFLATED)
    return steady.getvalue()


def atlas():
    with h5py.File(made := BytesIO(), "w") as file:
        file["neuron_ids"] = np.array(["AVAL", "AVAR", "RID"], "S")
        file["wt/dFF"], file["wt/occ1"] = np.arange(9.0).reshape(3, 3), np.ones((3, 3), int)
    return made.getvalue()


def posed(path):
    return (bones := io.read_skeleton(path)).channels, bones.positions({"time": [0]})


def loaded(path):
    """What opens must still have a place for each of the file's arrays."""
    jn.save(again := path.with_name("again"), jn.load(path))
    assert len(read_arrays(again)[0]) >= len(read_arrays(path)[0]), "an array was lost"
    return []


def columns(result):
    if isinstance(result, pd.DataFrame):
        return {name: result[name].to_numpy() for name in result}
    parts = vars(result) if hasattr(result, "__dict__") else dict(enumerate(result))
    return {name: np.asarray(x) for name, x in parts.items()}


def assert_sound(result, sample):
    """Numbers are finite, but where a table may have a blank, and names are not blank."""
    blanks = "time" in result and "root.tx" not in result
    for name, x in result.items():
        if x.dtype.kind in "fc" and name not in ("lower", "upper"):
            may_be_blank = name in ("tau", "reversal") or (blanks and name != "time")
            assert x.dtype.kind == "f", f"{name} is complex"
            assert (np.isfinite(x) | np.isnan(x) & may_be_blank).all(), f"{name} is not finite"
        elif x.dtype == object and name != "tie":
            assert all(isinstance(word, str) and word for word in x), f"{name} has a blank"
    for name in {"area", "trials"} & result.keys():
        assert (result[name] > 0).all(), f"{name} is not positive"


def fault(sample, path, expected):
    """What is wrong with how this file is read, if anything."""
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    try:
        with contextlib.redirect_stdout(sys.stderr):  # openpyxl prints some of its complaints
            result = columns(sample.read(path))
        assert_sound(result, sample)
        if expected is not None:
            np.testing.assert_equal(result, expected, "A damaged file gave another result")
    except (ValueError, OSError) as error:
        return None if path.name in str(error) and len(str(error)) < 1000 else repr(error)
    except (Exception, Overdue) as error:
        return repr(error)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


class Overdue(BaseException):
    pass


def overdue(*_):
    raise Overdue


def campaign(folder, cases, names):
    every = samples(folder)
    signal.signal(signal.SIGPROF, overdue)
    most = psutil.Process().memory_info().vms + BYTES
    resource.setrlimit(resource.RLIMIT_AS, (most, most))
    resource.setrlimit(resource.RLIMIT_CPU, (120 + 2 * cases,) * 2)  # for a hang outside Python
    warnings.simplefilter("error", RuntimeWarning)
    for name in names or every:
        sample = every[name]
        (folder / name).write_bytes(sample.content)
        whole = columns(sample.read(folder / name))
        for case in range(cases):
            rng, path = random.Random(f"{name} {case}"), folder / f"{case}-{name}"
            change = rng.choice(3 * sample.changes + sample.damage)
            content = change(sample.content, rng)
            while change is changed and rng.random() < 0.4:
                content = changed(content, rng)
            path.write_bytes(content)
            if found := fault(sample, path, whole if change in sample.damage else None):
                yield f"{path.name}: {found[:200]}"
            else:
                path.unlink()


def test_a_bad_network_and_a_repeated_neuron_are_named(tmp_path):
    networks = [{"value": value, "gene": [0] * 22} for value in (1, None)]
    (tmp_path / "genes.json").write_text(json.dumps(networks))
    with pytest.raises(ValueError, match="its entry 2 is not"):
        io.read_genes(tmp_path / "genes.json")
    (tmp_path / "atlas.h5").write_bytes(atlas().replace(b"AVAR", b"AVAL"))
    with pytest.raises(ValueError, match="repeated name"):
        io.read_atlas(tmp_path / "atlas.h5")


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_mutated_files_are_read_soundly_or_refused_by_name(tmp_path):
    ran = subprocess.run(
        [sys.executable, __file__, tmp_path, "150"], capture_output=True, text=True
    )
    assert (ran.stdout, ran.returncode) == ("", 0), ran.stderr


if __name__ == "__main__":
    for report in campaign(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]):
        print(report, flush=True)
