"""What `sweep` costs, with checkpoints on, and how it grows with the number of members.

    python benchmarks/sweep.py

Each member fits a four-unit network by 100 steps of backprop through time.
"""

import resource
import subprocess
import sys
import tempfile
import time

import jax
import jax.numpy as jnp
from overhead import Network
from timing import machine, race

import jaxneuro as jn


def loss(net):
    return jnp.mean((jn.simulate(net, duration=0.5, dt=1e-3).ys - 0.5) ** 2)


def member(key):
    result = jn.fit(Network(jax.random.normal(key, (4, 4)) / 2), loss, steps=100)
    return {"model": result.model, "loss": result.losses[-1]}


def swept(members):
    with tempfile.TemporaryDirectory() as folder:
        return jn.sweep(
            member, members, checkpoint=jn.Checkpoint(folder, every=1), progress=False
        ).loss.values


if __name__ == "__main__" and sys.argv[1:]:
    members = int(sys.argv[1])
    swept(min(members, 250))
    begin = time.perf_counter()
    swept(members)
    seconds, peak = time.perf_counter() - begin, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{members} | {seconds:.2f} | {seconds / members * 1e3:.2f} | {peak / 2**10:.0f}")
elif __name__ == "__main__":
    print(f"{machine()}\nmembers | sweep s | jit(vmap) s | ratio", flush=True)
    bare = jax.jit(jax.vmap(lambda seed: member(jax.random.key(seed))))
    for members in (250, 1000):
        ways = {"sweep": swept, "bare": lambda n: bare(jnp.arange(n))["loss"]}
        (ours, _, mine), (theirs, _, plain) = race(ways, members).values()
        assert jnp.median(jnp.abs(ours / theirs - 1)) < 1e-3
        print(f"{members} | {mine:.2f} | {plain:.2f} | {mine / plain:.3f}", flush=True)
    print("members | s | ms a member | peak MiB", flush=True)
    for members in (100, 1000, 10_000):
        subprocess.run([sys.executable, __file__, str(members)], check=True)
