"""The GPU kernel of RLS: in an interpreter, and lowered for CUDA."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from systems import assert_close, needs_mosaic

import jaxneuro as jn
from jaxneuro.training import factors


def problem(batch, size):
    rng = np.random.default_rng(size)
    factor, x, offset = (rng.standard_normal((*batch, *[size] * n)) for n in (2, 1, 1))
    there = np.einsum("...ij,...j->...i", factor, x) - offset
    arrays = [jnp.asarray(a, jnp.float32) for a in (factor, x, offset)]
    return arrays, [there, np.einsum("...i,...ij->...j", there, factor)]


@needs_mosaic
@pytest.mark.parametrize(("batch", "size"), [((2, 1), 32), ((2,), 101), ((), 128), ((), 150)])
def test_one_read_gives_the_products_of_float64(batch, size, interpreted_mosaic):
    arrays, expected = problem(batch, size)
    assert_close(factors.in_one_read(interpreted_mosaic, *arrays), expected, 1e-6)


@needs_mosaic
def test_a_diverged_member_harms_no_other(interpreted_mosaic):
    (factor, *rest), expected = problem((2,), 40)
    results = factors.in_one_read(interpreted_mosaic, factor.at[1].set(jnp.nan), *rest)
    assert_close([x[0] for x in results], [x[0] for x in expected], 1e-6)


def test_the_products_batch_and_differentiate():
    (factor, x, offset), expected = problem((3,), 5)
    batched = jax.vmap(factors.there_and_back, (0, 1, 0))
    assert_close(batched(factor, x.T, offset), expected, 1e-6)
    slope = jax.jacrev(lambda x: factors.there_and_back(factor[0], x, offset[0])[1])(x[0])
    assert_close(slope, factor[0].T @ factor[0], 1e-6)


@needs_mosaic
@pytest.mark.parametrize(
    ("networks", "plastic", "kernels"), [(1, 0, False), (16, 0, True), (1, 1000, True)]
)
def test_factors_beyond_the_cache_take_the_kernel(networks, plastic, kernels):
    def trained(key):
        net = jn.RateNetwork.random(1000, plastic=plastic, key=key)
        return jn.force(net, np.sin(np.arange(96.0))[:, None], dt=1e-3).ys

    traced = jax.jit(jax.vmap(trained)).trace(jax.random.split(jax.random.key(0), networks))
    assert ("mosaic_gpu" in traced.lower(lowering_platforms=("cuda",)).as_text()) == kernels
    assert "mosaic_gpu" not in traced.lower(lowering_platforms=("tpu",)).as_text()
