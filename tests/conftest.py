import functools
import os
from pathlib import Path

import hypothesis
import jax
import pytest

from jaxneuro.integrate.fused.backends import Mosaic

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=20, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the command line's compilation cache out of the user's."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def data():
    if "JAXNEURO_DATA" not in os.environ:
        pytest.skip("JAXNEURO_DATA does not name the folder of public data")
    return Path(os.environ["JAXNEURO_DATA"])


@pytest.fixture
def compilations():
    """A list that gains an entry whenever XLA compiles."""
    seen = []

    def listen(event, _duration, **_):
        if event.endswith("backend_compile_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture
def interpreted_mosaic():
    """The GPU back end, with its kernels run on the CPU by JAX's interpreter."""
    params = pytest.importorskip("jax._src.pallas.mosaic_gpu.interpret.params")
    mosaic = Mosaic()
    mosaic.kernel = functools.partial(mosaic.kernel, interpret=params.InterpretGPUParams())
    return mosaic
