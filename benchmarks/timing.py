"""Side-by-side timing."""

import time

import jax


def race(contenders, *args, seconds=2.0, rounds=5):
    """For each named function: its result, its first call's seconds, and its best warm seconds.

    The contenders take turns, so that a busy spell on the machine slows them all alike.
    """

    def timed(function):
        begin = time.perf_counter()
        result = jax.block_until_ready(function(*args))
        return result, time.perf_counter() - begin

    first = {name: timed(function) for name, function in contenders.items()}
    warm = {name: [] for name in contenders}
    deadline = time.perf_counter() + seconds
    while min(map(len, warm.values())) < rounds or time.perf_counter() < deadline:
        for name, function in contenders.items():
            warm[name].append(timed(function)[1])
    return {name: (*first[name], min(warm[name])) for name in contenders}


def machine():
    return f"JAX {jax.__version__} on {jax.devices()[0].device_kind}"
