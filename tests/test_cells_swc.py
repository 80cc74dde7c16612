"""SWC files as they are found."""

import equinox as eqx
import numpy as np
import pytest
from hypothesis import given, strategies as st

import jaxneuro as jn
from jaxneuro import plot
from jaxneuro.experiments.cells import pyramidal
from jaxneuro.io import read_swc

# A synthetic cell: a sphere, a tapering apical trunk that forks, and an axon.
POINTS = [
    (1, 1, 0, 0, 0, 5, -1),
    (2, 4, 0, 5, 0, 2, 1),
    (3, 4, 0, 45, 0, 1, 2),
    (4, 4, 30, 85, 0, 1, 3),
    (5, 4, -30, 85, 0, 0.5, 3),
    (6, 2, 0, -5, 0, 0.5, 1),
    (7, 2, 0, -105, 0, 0.5, 6),
]


def read(folder, points=POINTS, separator=" ", ending="\n", top=b"", **options):
    text = ending.join(separator.join(map(str, point)) for point in points)
    (folder / "cell.swc").write_bytes(top + text.encode())
    return read_swc(folder / "cell.swc", **options)


@pytest.mark.parametrize("spacing", [0.7, 20, 1e3])
def test_areas_and_resistances_are_those_of_the_cones_at_any_spacing(tmp_path, spacing):
    shape = read(tmp_path, spacing=spacing)
    apical = np.pi * (3 * np.hypot(40, 1) + 100 + 1.5 * np.hypot(50, 0.5))
    assert shape.regions == ("apical", "axon", "soma")
    assert shape.shares @ shape.area == pytest.approx([apical, 100 * np.pi, 100 * np.pi])
    assert np.sum(1 / shape.bore[1:]) == pytest.approx((20 + 50 + 100 + 400) / np.pi)
    assert shape.site("axon") == shape.nearest([0, -200, 0])
    assert shape.distance[shape.site("apical")] == pytest.approx(90)


@given(
    order=st.permutations(POINTS),
    ids=st.lists(st.integers(0, 10**9), min_size=7, max_size=7, unique=True),
    separator=st.sampled_from([" ", "\t", "  ", ", "]),
    ending=st.sampled_from(["\n", "\r\n", "\r", " # note\n\n "]),
    top=st.sampled_from([b"", b"\xef\xbb\xbf", b"# 1 \xb5m\r\n"]),
)
def test_spelling_order_and_ids_make_no_difference(tmp_path_factory, order, ids, **spelling):
    folder, new = tmp_path_factory.getbasetemp(), dict(enumerate(ids, 1)) | {-1: -1}
    points = [(new[point[0]], *point[1:6], new[point[6]]) for point in order]
    assert eqx.tree_equal(read(folder, points, **spelling), read(folder))


def test_extended_columns_are_ignored_and_other_units_are_scaled(tmp_path):
    points = [(*x[:2], *(8 * size for size in x[2:6]), x[6], 0, 1, 0.5) for x in POINTS]
    assert eqx.tree_equal(read(tmp_path, points, scale=0.125), read(tmp_path))


def test_a_soma_of_three_points_is_the_same_sphere(tmp_path):
    poles = [(8, 1, 0, 5, 0, 5, 1), (9, 1, 0, -5, 0, 5, 1)]
    assert eqx.tree_equal(read(tmp_path, POINTS + poles), read(tmp_path))
    from_a_pole = [(2, 4, 0, 5, 0, 2, 8), *POINTS[2:], POINTS[0], *poles]
    assert read(tmp_path, from_a_pole).area.sum() == pytest.approx(read(tmp_path).area.sum())
    alone = read(tmp_path, POINTS[:1])
    assert alone.area == pytest.approx([100 * np.pi])
    trace = jn.simulate(
        jn.Cell(jn.Leak(1.0, -65.0), morphology=alone), 0.01, duration=0.02, dt=1e-3
    )
    assert trace.ys[-1] == pytest.approx([-65 + 10 / np.pi], abs=1e-4)


def test_a_deep_tree_hits_no_recursion_limit(tmp_path):
    spine = [(i, 3, i, 0, 0, 1, i - 1 or -1) for i in range(1, 3001)]
    teeth = [(3000 + i, 3, i, 1, 0, 1, i) for i in range(1, 3001)]
    shape = read(tmp_path, (spine + teeth)[::-1])
    assert (len(shape), shape.distance[shape.site("basal")]) == (5999, 3000)
    jn.save(tmp_path / "deep", shape)
    assert eqx.tree_equal(jn.load(tmp_path / "deep"), shape)


@pytest.mark.parametrize(
    ("line", "point", "message"),
    [
        (2, (2, 4, 0, 5, 0, 2, 3), "line 3 is in a cycle"),
        (7, (7, 2, 0, -105, 0, 0.5, 7), "line 8 is in a cycle"),
        (1, (1, 1, 0, 0, 0, 5, 7), "line 2 is in a cycle"),
        (4, (4, 4, 30, 85, 0, 1, 99), "line 5 has the parent 99, which is missing"),
        (4, (4, 4, 30, 85, 0, 0, 3), "line 5 has the radius 0"),
        (4, (4, 4, "nan", 85, 0, 1, 3), "line 5 has the x 'nan'"),
        (4, (4, 4, "3,5", 85, 0, 1, 3), "line 5 has 8 values"),
        (4, (3, 4, 30, 85, 0, 1, 3), "line 5 repeats the id 3 of line 4"),
        (6, (6, 2, 0, -5, 0, 0.5, -1), "line 7 has no parent, and nor has line 2"),
    ],
)
def test_a_bad_point_is_named_by_its_line(tmp_path, line, point, message):
    with pytest.raises(ValueError, match=f"cell.swc: {message}"):
        read(tmp_path, [*POINTS[: line - 1], point, *POINTS[line:]], top=b"# header\n")


def test_other_units_and_swapped_columns_are_noticed(tmp_path):
    with pytest.raises(ValueError, match=r"line 1 has a radius of 5e-09 µm.*give scale"):
        read(tmp_path, scale=1e-9)
    with pytest.raises(ValueError, match="of 300 types"):
        read(tmp_path, [(i, i, i, 0, 0, 1, i - 1) for i in range(1, 301)])
    with pytest.raises(ValueError, match="line 1 has the radius '1_0'"):
        read(tmp_path, [(1, 1, 0, 0, 0, "1_0", -1)])


def test_the_real_cell_has_neurons_areas_and_passive_responses(data):
    shape = read_swc(data / "swc/ca1_n120.swc")
    assert shape.shares @ shape.area == pytest.approx([11829.454, 19730.048, 933.965], rel=1e-6)
    ours = pyramidal.passive(shape)[pyramidal.TIMES - 1]
    assert np.abs((ours - pyramidal.NEURON) / pyramidal.NEURON[-1]).max() < 0.01


def test_a_morphology_is_drawn_with_each_value_on_its_own_compartment(tmp_path):
    shape = read(tmp_path)
    (lines,) = plot.morphology(plot.figure("")[1], shape, shape.position[:, 1]).collections
    assert [end[1] for _, end in lines.get_segments()] == pytest.approx(
        lines.get_array().tolist(), abs=0.01
    )
