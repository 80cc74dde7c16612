"""One fixed step of a Diffrax solver, as an increment; and solvers for stiff circuits and cells."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, Protocol, cast

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import optimistix
from jaxtyping import Array, PyTree

Field = Callable[[Any, PyTree], PyTree]
"""The rate of change, from the time since the step began and the state."""


def combine(base: PyTree, *terms: tuple[Any, PyTree]) -> PyTree:
    """`base` plus some (weight, pytree) terms."""
    for weight, tree in terms:
        base = jax.tree.map(lambda total, x, weight=weight: total + weight * x, base, tree)
    return base


GAMMA = 1 - 0.5**0.5
"""The fraction of a step that makes two implicit stages L-stable and of second order."""


class AbstractIncremental(diffrax.AbstractSolver[Any]):
    """A fixed-step solver of second order that gives its step as a change, for compensated sums."""

    term_structure: ClassVar = diffrax.ODETerm
    interpolation_cls: ClassVar = diffrax.LocalLinearInterpolation

    @abc.abstractmethod
    def stepped(self, prepared: Any, field: Field, y: PyTree, dt: Any, base: PyTree) -> PyTree:
        """`base` plus the change of y over one step. `prepared` comes from `init`."""

    def order(self, terms: Any) -> int:
        return 2

    def step(
        self, terms: Any, t0: Any, t1: Any, y0: PyTree, args: Any, solver_state: Any, made_jump: Any
    ) -> tuple[PyTree, None, dict[str, PyTree], Any, Any]:
        y1 = self.stepped(solver_state, lambda t, y: terms.vf(t0 + t, y, args), y0, t1 - t0, y0)
        return y1, None, {"y0": y0, "y1": y1}, solver_state, diffrax.RESULTS.successful

    def func(self, terms: Any, t0: Any, y0: PyTree, args: Any) -> PyTree:
        return terms.vf(t0, y0, args)


class StiffPart(Protocol):
    def resolvent(self, h: Any) -> Callable[[PyTree, PyTree], PyTree]:
        """The map (x, y) -> (I - h A)^-1 x, as a pytree. A is the stiff linear part at state y."""
        ...


class LinearlyImplicit(AbstractIncremental):
    """Heun's method, made stable for a stiff linear part A of the vector field, at a fixed step.

    This is the Rosenbrock method ROS2. With M = (I - gamma dt A)^-1 and gamma = 1 - 1/sqrt(2):

        k1 = M f(t, y),   k2 = M (f(t + dt, y + dt k1) - 2 k1),   y <- y + dt (3 k1 + k2) / 2

    It is of second order whatever A is, and L-stable where A is the Jacobian.
    """

    stiff: StiffPart

    def init(self, terms: Any, t0: Any, t1: Any, y0: PyTree, args: Any) -> Any:
        return self.stiff.resolvent(GAMMA * (t1 - t0))

    def stepped(self, prepared: Any, field: Field, y: PyTree, dt: Any, base: PyTree) -> PyTree:
        first = prepared(field(0.0, y), y)
        ahead = combine(y, (dt, first))
        second = prepared(combine(field(dt, ahead), (-2, first)), ahead)
        return combine(base, (1.5 * dt, first), (0.5 * dt, second))


class Gated(Protocol):
    """Equations that are linear in the gates at fixed voltages, and the other way round."""

    def relaxation(self, state: PyTree) -> PyTree:
        """For each gate x, the r in dx/dt = a - r x; and `None` for the voltages."""
        ...

    def implicit(self, h: Any, state: PyTree) -> Callable[[PyTree], PyTree]:
        """The map x -> (I - h A)^-1 x, where A is the voltages' Jacobian at fixed gates.

        x has the state's structure, with `None` for the gates.
        """
        ...


class Staggered(AbstractIncremental):
    """Gates and voltages take turns, each under a linear equation, at a fixed step.

    The gates relax at the present voltages. Then, with M = (I - gamma dt A)^-1 at the new gates:

        v <- v + dt (gamma M + (1 - gamma) M M) f(t + dt / 2, v, gates),   gamma = 1 - 1/sqrt(2)

    The gates in the state thus lag half a step behind the voltages, and both are of second order
    from a start at which the gates are steady. Both turns are L-stable, so that fine compartments
    do not ring as they do under Crank-Nicolson. A step evaluates the gates' rates once.
    """

    gated: Gated
    rolled: bool = eqx.field(static=True, default=False)
    """Whether the two solves are a loop, which halves their compilation. It suits long ones."""

    def init(self, terms: Any, t0: Any, t1: Any, y0: PyTree, args: Any) -> None:
        return None

    def stepped(self, prepared: None, field: Field, y: PyTree, dt: Any, base: PyTree) -> PyTree:
        def each(function: Callable, *trees: PyTree) -> PyTree:
            return jax.tree.map(function, *trees, is_leaf=lambda x: x is None)

        def relaxed(r: Array | None, rate: Array | None) -> Array | None:
            if r is None or rate is None:
                return None
            return (dt * rate * _mean_decay(dt * r)).astype(rate.dtype)

        gates = each(relaxed, self.gated.relaxation(y), field(0.0, y))
        ahead = eqx.apply_updates(y, gates)
        rates = each(lambda x, rate: rate if x is None else None, gates, field(dt / 2, ahead))
        solve = self.gated.implicit(GAMMA * dt, ahead)

        def solved(x: PyTree, weight: Any) -> tuple[PyTree, None]:
            new = solve(combine(x, (weight * dt, rates)))
            return jax.tree.map(lambda a, old: a.astype(old.dtype), new, x), None

        voltages, weights = jax.tree.map(jnp.zeros_like, rates), (1 - GAMMA, GAMMA)
        if self.rolled:
            voltages = jax.lax.scan(solved, voltages, jnp.array(weights))[0]
        else:
            for weight in weights:
                voltages = solved(voltages, weight)[0]
        return eqx.apply_updates(eqx.apply_updates(base, gates), voltages)


def _mean_decay(z: Array) -> Array:
    """About (1 - exp(-z)) / z, for a step of z time constants. No gate leaves [0, 1].

    The exact form makes a gate trail a moving voltage by z² / 12 too much, which slows spikes.
    This one follows the trapezoidal rule, which has no such lag, until that would overshoot.
    """
    capped = jnp.minimum(z, 1e4)
    series = 1 + capped * (1 / 2 + capped * (1 / 4))
    return series / (1 + z * series)


def one_step(solver: diffrax.AbstractSolver[Any]) -> diffrax.AbstractSolver[Any]:
    """Check that a solver can take steps that stand alone."""
    if isinstance(solver, diffrax.LeapfrogMidpoint | diffrax.ReversibleHeun):
        raise ValueError(
            f"solver={type(solver).__name__} remembers earlier steps, which stimulus edges and "
            "events make wrong. Use a one-step solver, such as Heun or Tsit5."
        )
    if solver.term_structure not in (diffrax.AbstractTerm, diffrax.ODETerm):
        raise ValueError(f"solver={type(solver).__name__} does not solve a plain ODE.")
    return solver


def _tableau(
    solver: diffrax.AbstractSolver[Any],
) -> tuple[list[float], list[list[float]], list[float]] | None:
    """The nodes, stage weights and solution weights of an explicit Runge-Kutta method."""
    if type(solver) is diffrax.Euler:
        return [], [], [1.0]
    if isinstance(solver, diffrax.AbstractERK) and type(solver).step is diffrax.AbstractERK.step:
        tableau = cast(diffrax.ButcherTableau, solver.tableau)
        return tableau.c.tolist(), [row.tolist() for row in tableau.a_lower], tableau.b_sol.tolist()
    return None


def stage_times(solver: diffrax.AbstractSolver[Any]) -> list[float] | None:
    """The fractions of a step at which `increment` calls the field, in order, if they are known."""
    if isinstance(solver, LinearlyImplicit):
        return [0.0, 1.0]
    return None if (tableau := _tableau(solver)) is None else [0.0, *tableau[0]]


def prepare(solver: diffrax.AbstractSolver[Any], field: Field, y: PyTree, dt: float) -> Any:
    """What the solver works out once, for all steps."""
    if _tableau(solver) is not None:
        return None
    return solver.init(diffrax.ODETerm(lambda t, y, _: field(t, y)), *_span(y, dt), y, None)


def increment(
    solver: diffrax.AbstractSolver[Any],
    prepared: Any,
    field: Field,
    y: PyTree,
    dt: float,
    owed: PyTree,
) -> PyTree:
    """`owed` plus one step's change, not yet rounded into y. NaN if the solver fails."""
    tableau = _tableau(solver)
    if tableau is not None:
        # Unrolled, because the loop over stages in `solver.step` is slower and cannot be fused.
        def advanced(base: PyTree, weights: list[float]) -> PyTree:
            return combine(base, *[(dt * w, rate) for w, rate in zip(weights, rates) if w])

        nodes, rows, solution = tableau
        rates = [field(0.0, y)]
        for node, row in zip(nodes, rows):
            rates.append(field(node * dt, advanced(y, row)))
        return advanced(owed, solution)
    if isinstance(solver, AbstractIncremental):
        return solver.stepped(prepared, field, y, dt, owed)
    finder: Any = getattr(solver, "root_finder", None)
    if finder is not None and not eqx.is_array_like(finder.rtol):
        solver, field, dt = _with_tolerances(solver, field, y, dt)
    term = diffrax.ODETerm(lambda t, change, _: field(t, jax.tree.map(jnp.add, y, change)))
    zero = jax.tree.map(jnp.zeros_like, y)
    change, *_, result = solver.step(term, *_span(y, dt), zero, None, prepared, True)
    solved = result == diffrax.RESULTS.successful
    return jax.tree.map(lambda x, r: jnp.where(solved, x + r, jnp.nan), change, owed)


def advance(
    solver: diffrax.AbstractSolver[Any],
    prepared: Any,
    field: Field,
    y: PyTree,
    residue: list[Array],
    dt: float,
) -> tuple[list[Array], list[Array]]:
    """The leaves of y after one step, and what rounding has kept out of them.

    This is Kahan's sum: a slow variable keeps moving even where one step is below its resolution.
    """
    old, structure = jax.tree.flatten(y)
    owed = structure.unflatten(jax.lax.stop_gradient(residue))
    owed = jax.tree.leaves(increment(solver, prepared, field, y, dt, owed))
    new = [x + c for x, c in zip(old, owed)]
    return new, jax.lax.stop_gradient([c - (n - x) for c, n, x in zip(owed, new, old)])


def _with_tolerances(solver: Any, field: Field, y: PyTree, dt: float) -> tuple[Any, Field, float]:
    """Diffrax takes an implicit solver's tolerances from a controller, and fixed steps have none.

    With time counted in steps, the unknowns have the units of the state, which sets their scale.
    """

    def per_step(t: Any, y: PyTree) -> PyTree:
        return jax.tree.map(lambda rate: dt * rate, field(t * dt, y))

    size = jax.lax.stop_gradient(optimistix.max_norm((y, per_step(0.0, y))))
    precision = jnp.finfo(size.dtype)
    tolerance: Any = float(precision.eps) ** 0.5
    newton = optimistix.Newton(tolerance, tolerance * (size + precision.tiny**0.5))
    return eqx.tree_at(lambda s: s.root_finder, solver, newton), per_step, 1.0


def _span(y: PyTree, dt: float) -> tuple[Array, Array]:
    dtype = jnp.result_type(*jax.tree.leaves(y))
    return jnp.zeros((), dtype), jnp.asarray(dt, dtype)
