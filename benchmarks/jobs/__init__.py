"""The jobs of run.py. A contender imports what it needs itself, as it may have its own environment.

Matrix products are of the highest precision, which a CPU's are anyway.
"""


def jax_for_peers():
    import jax

    if jax.default_backend() != "cpu":
        jax.config.update("jax_default_matmul_precision", "highest")
    return jax
