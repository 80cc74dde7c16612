"""Target tables, motion capture, and `jaxneuro force`."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

import jaxneuro as jn
from jaxneuro import cli, experiments, io
from jaxneuro.experiments.patterns import _motion
from jaxneuro.training.patterns import Pattern

ASF = """:version 1.10
:units
  angle deg
:root
  order TX TY TZ RX RY RZ
  axis XYZ
  position 0 0 0
  orientation 0 0 0
:bonedata
  begin
    name shin
    direction 0 -1 0
    length 2
    axis 0 0 90 XYZ
    dof ry
    limits (-10.0 170.0)
  end
  begin
    name thigh
    direction 0 -1 0
    length 3
    axis 0 0 0 XYZ
    dof rx rz
  end
:hierarchy
  begin
    thigh shin
    root thigh
  end
"""
AMC = """# by hand
:DEGREES
1
root 1 5 0 0 0 0
thigh 90 0
shin 0
2
root 0 5 0 0 0 0
shin 90
thigh 0 0
3
root 0 5 0 0 90 0
thigh 90 90
shin 0
"""


def read(folder, asf=ASF, amc=AMC):
    (folder / "a.asf").write_bytes(asf.encode())
    (folder / "a.amc").write_bytes(amc.encode())
    return (bones := io.read_skeleton(folder / "a.asf")), io.read_motion(folder / "a.amc", bones)


@pytest.mark.parametrize(
    "saved", [str, lambda x: "\ufeff" + x.replace("\n", " \r\n\r\n").replace(" ", "\t")]
)
def test_poses_worked_by_hand(saved, tmp_path):
    bones, motion = read(tmp_path, saved(ASF), saved(AMC))
    knees_and_feet = [[[1, 5, -3], [1, 5, -5]], [[0, 2, 0], [0, 2, 2]], [[-3, 5, 0], [-5, 5, 0]]]
    np.testing.assert_allclose(bones.positions(motion)[:, 1:], knees_and_feet, atol=1e-12)
    assert motion["time"].tolist() == [0, 1 / 120, 2 / 120]


def test_a_motion_has_the_rate_that_its_file_states(tmp_path):
    bones, motion = read(tmp_path, amc=":SAMPLES-PER-SECOND 50\n" + AMC)
    assert motion["time"].tolist() == [0, 0.02, 0.04]
    assert io.read_motion(tmp_path / "a.amc", bones, rate=10)["time"].tolist() == [0, 0.1, 0.2]


def test_radians_and_whole_turns(tmp_path):
    amc = (
        AMC.replace("DEGREES", "RADIANS").replace("shin 0", "shin 3").replace("shin 90", "shin -3")
    )
    np.testing.assert_allclose(
        np.radians(read(tmp_path, amc=amc)[1]["shin.ry"]), [3, 2 * np.pi - 3, 3]
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("length 2", "length 2,5", "line 13: length needs 1 finite numbers"),
        ("    root thigh\n", "", "shin is not joined to the root"),
        ("thigh shin", "thigh shin thigh", "line 28: thigh cannot have another parent"),
        ("length 2", "length 2\nlength 4", "line 14: length comes twice"),
        ("length 2", "length 1e308", "line 13: length needs 1 finite numbers"),
        ("angle deg", "angle grad", "line 3: angle must be deg or rad"),
        (":DEGREES", ":SAMPLES-PER-SECOND 0", "rate of .*a.amc must be positive"),
        ("dof ry", "dof l", "line 15: dof may list"),
        (":bonedata", "", "no :bonedata section"),
        ("shin 90", "shim 90", "line 9: Unknown bone 'shim'"),
        ("thigh 0 0", "thigh 0 nan", "line 10: thigh needs 2 finite numbers"),
        ("\n3\n", "\n4\n", "line 11: frame 4 cannot follow frame 2"),
        ("90 90\nshin 0\n", "90 90", "line 11: frame 3 has no shin"),
    ],
)
def test_a_bad_capture_is_named(old, new, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, ASF.replace(old, new), AMC.replace(old, new))


def test_a_real_walkers_feet_stay_put_on_the_floor(data):
    bones = io.read_skeleton(data / "mocap/08.asf")
    places = bones.positions(io.read_motion(data / "mocap/08_01.amc", bones))
    feet = places[:, [i for i, bone in enumerate(bones.bones) if bone.name.endswith("foot")]]
    slower = np.abs(np.diff(feet[..., 2], axis=0)).min(1)
    assert np.median(slower) < 0.1 * np.median(np.diff(places[:, 0, 2]))
    assert np.abs(feet[..., 1].min(1)).max() < 0.1 * places[..., 1].max()


def test_a_real_walkers_stride_is_found_although_a_thumb_flips(data):
    cycle = _motion(data / "mocap/08_01.amc", io.read_skeleton(data / "mocap/08.asf"), loop=True)
    assert 115 < len(cycle) < 130
    assert np.ptp(cycle["rthumb.rz"]) < 90


@pytest.mark.parametrize("rows", [40, 41])
@pytest.mark.parametrize(("period", "size"), [(1e-3, 1e-12), (86_400, 1e6)])
def test_a_loop_has_its_period_with_or_without_its_last_row_in_any_units(rows, period, size):
    time = period * np.arange(rows)[::-1] / 40
    table = pd.DataFrame(
        {"trial": "1", "time": time, "y": size * np.cos(2 * np.pi * time / period)}
    )
    pattern = Pattern.of(table, loop=True)
    assert len(pattern.target) * pattern.dt == pytest.approx(period)
    assert len(pattern.target) == pytest.approx(250, rel=0.1)


def test_the_command_learns_trials_with_an_input_and_blanks(tmp_path):
    time = np.sort(np.random.default_rng(0).uniform(0, 60, 150))
    cue = np.repeat([-200.0, 200.0], 150)
    whole = pd.DataFrame({"trial": cue, "time": np.tile(time, 2), "cue": cue, "flat": 7.0})
    whole["=knee"] = 50 + cue / 10 * np.sin(np.tile(time, 2) / 3)
    whole.mask((whole.index % 9 == 4)[:, None] & (whole.columns == "=knee")).to_csv(
        tmp_path / "t.csv"
    )
    arguments = ["--target", tmp_path / "t.csv", "--input", "cue", "--out", tmp_path / "run"]
    ran = CliRunner().invoke(cli.app, ["force", *map(str, arguments), "--units=150", "--seeds=2"])
    assert "Holds: Every network has learned" in ran.output, ran.exception
    made = io.read_target(tmp_path / "run/output.csv")
    assert (made["flat"] == 7).all()
    assert jn.relative_error(made["=knee"].to_numpy(), whole["=knee"].to_numpy()) < 0.1
    run = experiments.Run(tmp_path / "run")
    dt = run.summary["settings"]["dt"]
    free = jn.simulate(run.model(0), 200.0, duration=300 * dt, dt=dt).ys[:, 1]
    wanted = 50 + 20 * np.sin((time[0] + dt * np.arange(300)) / 3)
    assert jn.relative_error(free, wanted) < 0.15


def test_a_capture_goes_in_and_an_animation_comes_out(tmp_path):
    frames = (
        f"{i + 1}\nroot 0 5 {i} 0 0 0\nthigh {30 * np.sin(i / 4)} 1e-15\nshin 9\n"
        for i in range(60)
    )
    read(tmp_path, amc="".join(frames))
    options = {"skeleton": tmp_path / "a.asf", "loop": True, "units": 150, "seeds": 1}
    run = experiments.force_table(tmp_path / "a.amc", out=tmp_path / "run", **options)
    assert run.summary["members"][0]["error"] < 0.1
    assert Image.open(tmp_path / "run/motion.gif").n_frames == 5


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("time\n0\n1\n", {}, "needs a column for each signal"),
        ("time,y\n0,1\n1,2\n", {}, "four rows or more"),
        ("time,y\n0,1\n1,1\n2,1\n3,1\n", {}, "an output that varies"),
        ("time,y\n0,1\n1,2\n1,1\n3,1\n", {}, "row 4: time '1' repeats"),
        ("time,y\n0,1\n1,2\n2,1\n3,1\n", {"inputs": ["Y1"]}, "Did you mean 'y'"),
        ("time,y\n0,1\n1,2\n2,1\n3,1\n", {"tau": 1e-9}, "the most is 1,000,000"),
        ("time,y,u\n0,1,0\n1,2,\n2,1,0\n3,1,1\n", {"inputs": ["u"]}, "u has blanks"),
    ],
)
def test_a_bad_target_is_named_and_leaves_no_folder(rows, options, message, tmp_path):
    (tmp_path / "t.csv").write_text(rows)
    with pytest.raises(ValueError, match=message):
        experiments.force_table(tmp_path / "t.csv", out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
