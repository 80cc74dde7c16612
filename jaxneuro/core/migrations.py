"""What earlier versions of the saved format mean today. These work on a file's description."""

from collections.abc import Callable
from typing import Any

Fields = dict[str, Any]


def upgraded(saved: Any, version: int) -> Any:
    """A description of that version, as this version would have written it."""
    if isinstance(saved, list):
        return [upgraded(x, version) for x in saved]
    if not isinstance(saved, dict):
        return saved
    saved = {key: upgraded(x, version) for key, x in saved.items()}
    for since, changes in _CHANGES.items():
        if version < since and (change := changes.get(str(saved.get("class")))):
            saved = change(saved["fields"])
    return saved


def _made(name: str, fields: Fields, *absent: str, **more: Any) -> Fields:
    return {"class": name, "fields": fields | dict.fromkeys(absent) | more}


def _circuit(fields: Fields) -> Fields:
    empty = {"tuple": []}
    return _made(
        "GradedCircuit", fields, "reversal", "bias", "clamped", populations=empty, layout=empty
    )


def _worm(fields: Fields) -> Fields:
    """A worm held its controller."""
    controller = fields.pop("controller")
    absent = ("radius", "sensor_noise", "turning_noise", "pirouettes")
    goals, reach = (_made("NonTrainable", {"tree": x}) for x in (0.0, 0.1))
    body = _made("Worm", fields, *absent, goals=goals, reach=reach, sideways=False)
    return _made("ClosedLoop", {"controller": controller, "body": body})


def _worm_state(fields: Fields) -> Fields:
    """No distances were summed, so the chemotaxis index of such a run is not a number."""
    controller, unknown = fields.pop("controller"), {"first_distance": float("nan")}
    sums = {"distance": 0.0, "dwell": 0.0} | unknown
    body = _made("WormState", fields | sums, "sensor_noise", "turning_noise")
    return _made("LoopState", {"body": body, "controller": controller})


def _state(fields: Fields) -> Fields:
    """The residues follow the leaves of the state, of which a worm's has two more."""
    if (
        isinstance(fields["y"], dict)
        and fields["y"].get("class") == "LoopState"
        and fields["residue"]
    ):
        residue = fields["residue"]["list"]
        residue[3:3] = [residue[2]] * 2
    return _made("State", fields)


def _memory(fields: Fields) -> Fields:
    """P was S S^T, and is S^T S."""
    factor = fields["factor"] | {"transposed": True}
    return _made("RLSMemory", fields, "growth", "turn", factor=factor)


_CHANGES: dict[int, dict[str, Callable[[Fields], Fields]]] = {
    2: {
        "GradedCircuit": _circuit,
        "Worm": _worm,
        "WormState": _worm_state,
        "State": _state,
        "RateNetwork": lambda fields: _made("RateNetwork", fields, "plastic", "taps", "noise_size"),
        "RLSMemory": _memory,
        "Learning": lambda fields: _made("Learning", fields, "clamp"),
        "LearnResult": lambda fields: _made("LearnResult", fields, "error"),
        "Rule": lambda fields: _made("Rule", fields, "q", "source", lag=0.05),
    }
}
"""By the version that made the change, and the class."""
