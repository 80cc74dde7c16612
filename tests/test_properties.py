"""What holds for any constraints, and for any small system on every engine."""

import functools

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given, settings, strategies as st
from jax.nn.initializers import normal
from systems import relative_error

import jaxneuro as jn

SEEDS = st.integers(0, 2**31 - 1)
GRID = st.integers(-4, 4).map(lambda x: x / 10)
ELEMENT = st.fixed_dictionaries(
    {
        "value": GRID,
        "sign": st.sampled_from([0, 0, 0, 0, 1, -1]),
        "lower": st.sampled_from([-np.inf, -np.inf, -0.4, -0.3]),
        "upper": st.sampled_from([np.inf, np.inf, 0.4, 0.3]),
        "fixed": st.sampled_from([False, False, True]),
        "mask": st.sampled_from([True, True, False]),
        "tie": st.sampled_from([None, "", "a", "b"]),
    }
)


def allowed(x):
    """An element's interval, from the words of `constrain`'s docstring. It may be empty."""
    low = max(x["lower"], 0 if x["sign"] > 0 else -np.inf)
    high = min(x["upper"], 0 if x["sign"] < 0 else np.inf)
    if not x["mask"]:
        return 0, 0
    if not low <= x["value"] <= high:
        return 1, -1
    return (x["value"],) * 2 if x["fixed"] else (low, high)


@settings(max_examples=150)
@given(st.lists(ELEMENT, min_size=4, max_size=4))
def test_any_constraints_are_refused_or_allow_exactly_what_they_say(elements):
    columns = {name: [x[name] for x in elements] for name in elements[0]}
    labels = [x["tie"] if x["tie"] and x["mask"] else i for i, x in enumerate(elements)]
    groups = [[allowed(x) for x, k in zip(elements, labels) if k == own] for own in labels]
    low, high = np.float32([(max(x[0] for x in g), min(x[1] for x in g)) for g in groups]).T
    if (low > high).any():
        with pytest.raises(ValueError, match=r"within its sign and bounds|cannot be equal"):
            jn.constrain(**columns)
        return
    params, rest = jn.partition(jn.constrain(**columns))
    for far in (-9, 9):
        moved = eqx.combine(optax.tree.full_like(params, far), rest)
        for model in (moved, jn.project(moved)):
            np.testing.assert_array_equal(jn.unwrap(model), np.clip(np.float32(far), low, high))
    inward = jax.grad(lambda x: jn.unwrap(eqx.combine(x, rest)).sum())(
        jn.partition(jn.project(moved))[0]
    )
    assert jax.tree.leaves(inward)[0].sum() == (low < high).sum()


@given(SEEDS)
def test_a_positive_value_stays_within_its_bounds_however_far_it_is_pushed(seed):
    lower, value, upper = np.sort(10 ** np.random.default_rng(seed).uniform(-9, 9, (3, 50)), 0)
    for far in (-1e3, 1e3):
        params, rest = jn.partition((jn.Positive(value, lower, upper), jn.Positive(value)))
        pushed = eqx.combine(optax.tree.full_like(params, far), rest)
        for bounded, free in (jn.unwrap(pushed), jax.jit(jn.unwrap)(pushed)):
            assert np.all((np.float32(lower) <= bounded) & (bounded <= np.float32(upper)))
            np.testing.assert_allclose(bounded, lower if far < 0 else upper, rtol=1e-5)
            assert np.all(free > 0)


@pytest.mark.parametrize("make", [jn.constrain, jn.Positive, lambda x: jn.Worm(speed=x)])
def test_a_value_too_large_for_its_type_is_refused(make):
    with pytest.raises(ValueError, match=r"float32, but is 1e\+39"):
        make(1e39)


TERMS = [
    lambda x, y: jnp.tanh(x + y),
    lambda x, y: jnp.sin(x) * jnp.cos(y[::-1]),
    lambda x, y: jax.nn.sigmoid(x - jnp.roll(y, 1)),
    lambda x, y: x / (1 + jnp.sum(x**2 + y**2)),
    lambda x, y: jnp.exp(-(x**2)) - jnp.tanh(y[0]),
    lambda x, y: jnp.sin(jnp.outer(x, y).mean(1)),
]


class Composed(jn.AbstractSystem):
    """Leaky units under a chain of smooth, bounded terms."""

    weights: jax.Array
    terms: tuple[int, ...] = eqx.field(static=True)

    def initial_state(self):
        return {"x": jnp.linspace(-1, 1, len(self.weights)), "slow": jnp.ones(())}

    def vector_field(self, t, state, drive):
        inflow = (self.weights * state["x"]).sum(1) + drive
        for term in self.terms:
            inflow = inflow + TERMS[term](inflow, state["x"] * state["slow"])
        return {"x": inflow - 2 * state["x"], "slow": jnp.cos(t) * state["x"][0] - state["slow"]}


def composed(rng):
    units = rng.integers(2, 5)
    system = Composed(jnp.zeros((units, units)), tuple(rng.permutation(len(TERMS))[:3].tolist()))
    return system, lambda pulse: pulse


def in_layers(rng):
    sizes = rng.integers(6, 10, rng.integers(3, 5))
    cells = np.split(rng.permutation(sizes.sum()).astype(str), sizes.cumsum()[:-1])
    pairs = [(a, b) for a in range(len(sizes)) for b in range(a, len(sizes))]
    synapses = [
        jn.Chemical(f"L{a}", f"L{b}", normal(1), tau=rng.choice([0.2, 0.5]).item())
        for a, b in pairs
        if b == a + 1 or rng.random() < 0.3
    ]
    circuit = jn.GradedCircuit(
        {"all": range(sizes.sum())} | {f"L{i}": x for i, x in enumerate(cells)},
        *synapses,
        jn.Electrical(*cells[-1][:2], 0.5, fixed=True),
        tau=rng.uniform(0.2, 0.6, sizes.sum()),
        transfer=jn.Sigmoid(1.0),
        key=jax.random.key(0),
    )
    return circuit, lambda pulse: {"L0": pulse}


@functools.cache
def compiled(make, form, engine):
    """The form of a system is fixed here, so that new values compile nothing."""
    system, drive = make(np.random.default_rng(form))
    params, rest = jn.partition(system)
    options = {"engine": engine, "duration": 1.0, "dt": 1 / 256, "save_every": 16}
    if engine == "adaptive":
        options["stepsize_controller"] = diffrax.PIDController(1e-6, 1e-6)

    def loss(params, edges, height):
        pulse = jn.Pulse(edges[0], edges[1], height)
        ys = jn.simulate(eqx.combine(params, rest), drive(pulse), **options).ys
        return sum(jnp.sin(x).sum() for x in jax.tree.leaves(ys)), ys

    return params, jax.jit(jax.vmap(jax.grad(loss, (0, 2), has_aux=True)))


@pytest.mark.parametrize("form", range(2))
@pytest.mark.parametrize(("make", "engine"), [(composed, "fused"), (in_layers, "layered")])
@given(SEEDS)
def test_the_engines_agree_on_values_and_gradients(make, engine, form, seed):
    rng, members = np.random.default_rng(seed), 3
    params = jax.tree.map(
        lambda x: rng.uniform(-0.7, 0.7, (members, *x.shape)), compiled(make, form, "scan")[0]
    )
    edges, height = rng.uniform([-0.2, 0.6], [0.5, 1.2], (members, 2)), rng.uniform(1, 3, members)
    # Fixed steps are of second order only where the pulse's edges are on their grid.
    cases = (engine, edges, 1e-5), ("adaptive", np.round(256 * edges) / 256, 1e-3)
    for other, edges, tolerance in cases:
        ours, scans = (compiled(make, form, x)[1](params, edges, height) for x in (other, "scan"))
        for actual, expected in zip(ours, scans):
            assert relative_error(actual, expected) < tolerance
