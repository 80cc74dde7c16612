"""The layered engine gives the scan's answer."""

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.nn.initializers import normal, uniform
from systems import assert_close, relative_error

import jaxneuro as jn
from jaxneuro.integrate.fused import engine as fused, primitive
from jaxneuro.integrate.fused.backends import Mosaic, Xla


def chain(kind=jn.GradedCircuit, **options):
    """Three layers, whose cells are listed in no order, with a connection that skips one."""
    names = np.random.default_rng(0).permutation(24).astype(str)
    return kind(
        {"all": range(24), "in": names[:3], "mid": names[3:21], "out": names[21:]},
        jn.Chemical("in", "mid", uniform(8), (0.01, jn.Positive(0.1))),
        jn.Chemical(["in", "mid", "out"], "out", normal(3)),
        jn.Electrical(names[21], names[22], 0.7),
        tau=jn.Positive(np.linspace(0.01, 0.03, 24)),
        key=jax.random.key(0),
        **options,
    )


def everything(circuit, engine, steps=40, **options):
    """The samples, the last state and the gradient."""

    def run(params, amplitude):
        drive = {"in": jn.Pulse(0.0031, 0.05, amplitude), "mid": lambda t: jnp.sin(50 * t)}
        model, timing = eqx.combine(params, rest), {"duration": steps * 0.002, "dt": 0.002}
        trace = jn.simulate(model, drive, engine=engine, **timing, **options)
        return jnp.sin(trace.ys).mean(), (trace.ys, trace.state.y)

    params, rest = jn.partition(circuit)
    return jax.jit(jax.grad(run, (0, 1), has_aux=True)), params, jnp.array([4.0, 9, -2])


def agree(circuit, **options):
    (ours, values), (theirs, expected) = (
        f(*args) for f, *args in (everything(circuit, e, **options) for e in ("layered", "scan"))
    )
    assert relative_error(values, expected) < 1e-5
    assert relative_error(ours, theirs) < 1e-4


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda: jn.clamp(chain(bias={"mid": 1.0}), {"0": 3.0}), {"steps": 1203, "save_every": 3}),
        (
            lambda: chain(transfer=jn.Logistic(jn.constrain(np.arange(24)))),
            {"solver": diffrax.Euler()},
        ),
        (lambda: chain(transfer=jax.nn.sigmoid), {"solver": diffrax.Bosh3()}),
    ],
    ids=["its own solver, in chunks", "constants for each cell", "a solver of four stages"],
)
def test_values_and_gradients_are_the_scans(make, options):
    agree(make(), **options)


def test_the_layers_kernels_give_the_same_and_lower_for_cuda(monkeypatch):
    monkeypatch.setattr(fused, "has_kernels", lambda: True)
    if Mosaic.available():
        function, *args = everything(chain(), "auto", steps=22)
        text = function.trace(*args).lower(lowering_platforms=("cuda",)).as_text()
        assert text.count("custom_call @mosaic_gpu") == 9  # each layer: forward, tape and backward
    monkeypatch.setattr(primitive, "choose_backend", lambda _, __, members, ___: Xla(members))
    agree(chain(), steps=21, solver=diffrax.Euler())


class Hasty(jn.GradedCircuit):
    def vector_field(self, t, state, drive):
        return jax.tree.map(lambda x: 2 * x, super().vector_field(t, state, drive))


def test_only_what_is_a_chain_of_layers_is_run_as_one():
    ring = jn.GradedCircuit(range(24), jn.Chemical(np.arange(24), np.roll(np.arange(24), 1), 1.0))
    per_cell = chain(transfer=lambda v: v * jnp.arange(24))
    engines = [jn.choose_engine(c, dt=0.01).engine for c in (chain(), ring, chain(Hasty), per_cell)]
    assert engines == ["layered", "scan", "scan", "scan"]
    assert jn.choose_engine(chain(), dt=0.01, solver=diffrax.Kvaerno3()).engine == "scan"
    with pytest.raises(ValueError, match="needs a system with layers"):
        jn.simulate(ring, duration=0.1, dt=0.01, engine="layered")


def test_a_chain_deeper_than_the_layers_and_weights_put_in_by_hand():
    deep = jn.GradedCircuit(range(40), jn.Chemical(np.arange(40)[:-5], np.arange(40)[5:], 12.0))
    runs = [jn.simulate(deep, 1.0, duration=0.3, dt=0.01, engine=e) for e in ("layered", "scan")]
    assert_close(runs[0].ys, runs[1].ys, 1e-5)
    edited = eqx.tree_at(lambda c: c.chemical, deep, jn.Dense(jnp.ones((40, 40))))
    with pytest.raises(jn.DivergenceError, match="engine='scan'"):
        jn.simulate(edited, 1.0, duration=0.3, dt=0.01)
