"""Which JAX is running, and on what."""

import jax

JAX_VERSION = tuple(int(part) for part in jax.__version__.split(".")[:2])


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def default_platform() -> str:
    """The name under which JAX lowers for its default device."""
    nvidia = "nvidia" in jax.local_devices()[0].device_kind.lower()
    return "cuda" if nvidia else jax.default_backend()
