"""The adaptive engine: `diffrax.diffeqsolve`, told where the stimulus jumps."""

from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PyTree

from ..core.system import Time
from .problem import Problem


def run(
    problem: Problem,
    solver: diffrax.AbstractSolver[Any] | None,
    controller: diffrax.AbstractStepSizeController[Any, Any],
    samples: int,
    every: int,
) -> tuple[PyTree, PyTree, Bool[Array, ""]]:
    """The final state, the samples, and whether the solver succeeded."""
    system, drive, state, dtype = problem.system, problem.drive, problem.state, problem.dtype
    for method in ("noise", "update"):
        if system.defines(method):
            raise ValueError(
                f"{type(system).__name__} defines {method}, which needs fixed steps. "
                "Leave out stepsize_controller."
            )
    # The solver's clock starts at zero, so that a late start costs it no precision.
    origin = jnp.asarray(state.time, dtype)
    ts = jnp.asarray(np.arange(1, samples + 1) * every * state.dt, dtype)
    edges = jax.tree.map(
        lambda e: e.astype(dtype), drive.edges(problem.grid, state.dt, state.clock)
    )
    jumps = jnp.concatenate([jnp.zeros(0, dtype), *jax.tree.leaves(edges)])
    if len(jumps) and isinstance(controller, diffrax.AbstractAdaptiveStepSizeController):
        controller = diffrax.ClipStepSizeController(controller, jump_ts=jumps)

    def field(elapsed: Any, moving: list[Array], _: None) -> list[Array]:
        return problem.field(origin + elapsed, moving, state.y, drive.between_edges(edges, elapsed))

    def observe(elapsed: Any, moving: list[Array], _: None) -> PyTree:
        step = jnp.round(elapsed / state.dt).astype(jnp.int32) - 1
        t: Time = origin + elapsed
        held = drive.hold(problem.grid, state.dt, state.clock, step)
        return system.observe(t, problem.join(moving, state.y), drive.value(held, t))

    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(field),
        diffrax.Tsit5() if solver is None else solver,
        t0=jnp.zeros((), dtype),
        t1=ts[-1],
        dt0=state.dt,
        y0=problem.split(state.y),
        saveat=diffrax.SaveAt(
            subs=[diffrax.SubSaveAt(ts=ts, fn=observe), diffrax.SubSaveAt(t1=True)]
        ),
        stepsize_controller=controller,
        max_steps=min(2**16 + 16 * (samples * every + len(jumps)), 2**30),
        throw=False,
    )
    ys, final = solution.ys  # pyright: ignore[reportGeneralTypeIssues, reportOptionalIterable]
    y = problem.join([x[0] for x in final], state.y)
    return y, ys, solution.result == diffrax.RESULTS.successful
