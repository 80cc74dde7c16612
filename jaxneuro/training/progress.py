"""The progress bar."""

from typing import Any

import jax
from tqdm import tqdm


def progress_bar(label: str, shown: bool) -> Any:
    """A bar from 0 to 1 on standard error, which appears once the work has taken two seconds."""
    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    hidden = not shown or jax.process_index() > 0
    return tqdm(
        total=1,
        desc=label,
        bar_format=layout,
        delay=2,
        mininterval=0.5,
        leave=False,
        disable=hidden,
    )


def show(bar: Any, fraction: float) -> None:
    bar.update(min(fraction, 1 - 1e-9) - bar.n)
