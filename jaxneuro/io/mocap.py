"""Acclaim's motion capture: skeletons (ASF) and motions (AMC)."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core.checks import brief, require_positive, unknown
from ..models.skeleton import Bone, Skeleton
from . import decimals

MAX_BYTES = 2**28
RATE = 120.0
_LARGEST = 1e15
_DEGREES = dict.fromkeys(["deg", "degree", "degrees"], True)
_DEGREES |= dict.fromkeys(["rad", "radian", "radians"], False)
_BRACKETS = str.maketrans("(),", "   ")


class _Line(NamedTuple):
    where: str
    words: list[str]

    @property
    def key(self) -> str:
        return self.words[0].lower()

    def error(self, problem: object) -> ValueError:
        return ValueError(f"{self.where}: {brief(problem, 400)}")

    def numbers(self, count: int, more: int = 0) -> np.ndarray:
        """The numbers after the first word, which `more` words follow."""
        values = np.array([decimals.number(word) for word in self.words[1 : 1 + count]])
        if len(self.words) != 1 + count + more or not np.all(np.abs(values) < _LARGEST):
            found = " ".join(self.words[1:])[:80]
            raise self.error(f"{self.words[0]} needs {count} finite numbers, but has {found!r}.")
        return values


def _lines(path: Path) -> Iterator[_Line]:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the {MAX_BYTES // 2**20} MiB that can be read.")
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").split("\n"), 1):
        if "\0" in line:
            raise ValueError(f"{path} is not plain text. Save it as UTF-8.")
        if words := line.split("#")[0].translate(_BRACKETS).split():
            yield _Line(f"{path}, line {number}", words)


def read_skeleton(path: str | os.PathLike) -> Skeleton:
    """Read an ASF file. Lengths stay in its units."""
    sections: dict[str, list[_Line]] = {}
    current: list[_Line] = []
    for line in _lines(Path(path)):
        if line.key.startswith(":"):
            current = sections.setdefault(line.key, [])
        current.append(line)
    for name in (":root", ":bonedata", ":hierarchy"):
        if name not in sections:
            raise ValueError(f"{path} is not an ASF skeleton: it has no {name} section.")
    degrees = _in_degrees(_block(sections.get(":units", [])).get("angle"))
    scale, loose = 1.0 if degrees else 180 / np.pi, {}
    for block in _blocks(sections[":bonedata"]):
        if (bone := _bone(block, scale)).name in loose or bone.name == "root":
            raise block["name"].error(f"a second bone is named {bone.name!r}.")
        loose[bone.name] = bone
    root = _root(_block(sections[":root"]), scale)
    return Skeleton(_joined(root, loose, sections[":hierarchy"]), degrees)


def _blocks(lines: list[_Line]) -> list[dict[str, _Line]]:
    groups: list[list[_Line]] = []
    for line in lines[1:]:
        if line.key == "begin" or not groups:
            groups.append([])
        groups[-1].append(line)
    return list(map(_block, groups))


def _block(lines: list[_Line]) -> dict[str, _Line]:
    """By keyword. The further lines of `limits` have none."""
    block: dict[str, _Line] = {}
    for line in lines:
        keyword = line.key.isalpha() and line.key != "inf"
        if block.setdefault(line.key, line) is not line and keyword:
            raise line.error(f"{line.key} comes twice in this block.")
    return block


def _in_degrees(angle: _Line | None) -> bool:
    if angle is None:
        return True
    if (unit := angle.words[-1].lower()) not in _DEGREES:
        raise angle.error(f"angle must be deg or rad, but is {unit!r}.")
    return _DEGREES[unit]


def _entries(block: dict[str, _Line], *keys: str) -> list[_Line]:
    if missing := [key for key in keys if key not in block]:
        raise next(iter(block.values())).error(f"this block has no {missing[0]}.")
    return [block[key] for key in keys]


def _order(line: _Line) -> str:
    if sorted(order := line.words[-1].lower()) != ["x", "y", "z"]:
        raise line.error(f"axis must end in an order such as XYZ, but has {line.words[-1]!r}.")
    return order


def _channels(line: _Line, kinds: str) -> tuple[str, ...]:
    channels, allowed = [x.lower() for x in line.words[1:]], [k + x for k in kinds for x in "xyz"]
    if not set(channels) <= set(allowed) or len(set(channels)) < len(channels):
        raise line.error(f"{line.key} may list each of {', '.join(allowed)} once, and no more.")
    return tuple(channels)


def _root(block: dict[str, _Line], scale: float) -> Bone:
    order, axis, position, orientation = _entries(block, "order", "axis", "position", "orientation")
    axes = scale * orientation.numbers(3)
    return Bone("root", -1, position.numbers(3), axes, _order(axis), _channels(order, "tr"))


def _bone(block: dict[str, _Line], scale: float) -> Bone:
    name, direction, length, axis = _entries(block, "name", "direction", "length", "axis")
    channels = _channels(block["dof"], "r") if "dof" in block else ()
    offset, order = direction.numbers(3) * length.numbers(1), _order(axis)
    return Bone(name.words[-1], -1, offset, scale * axis.numbers(3, more=1), order, channels)


def _joined(root: Bone, loose: dict[str, Bone], hierarchy: list[_Line]) -> tuple[Bone, ...]:
    children: dict[str, list[str]] = {}
    placed = {"root"}
    for line in (line for line in hierarchy[1:] if line.key not in ("begin", "end")):
        if strange := [name for name in line.words if name not in loose and name != "root"]:
            raise line.error(unknown("bone", strange[0], loose))
        for child in line.words[1:]:
            if child in placed:
                raise line.error(f"{child} cannot have another parent.")
            placed.add(child)
            children.setdefault(line.words[0], []).append(child)
    bones = [root]
    for place, bone in enumerate(bones):  # which grows meanwhile
        bones += [loose.pop(name)._replace(parent=place) for name in children.get(bone.name, ())]
    if loose:
        raise hierarchy[0].error(f"{next(iter(loose))} is not joined to the root.")
    return tuple(bones)


def read_motion(
    path: str | os.PathLike, skeleton: Skeleton, rate: float | None = None
) -> pd.DataFrame:
    """Read an AMC file: `time`, and a column such as `lfemur.rx` for each channel, in degrees.

    `rate` is in frames per second. It is by default the file's :SAMPLES-PER-SECOND, and without
    that the CMU database's 120.
    """
    moving = {bone.name: len(bone.channels) for bone in skeleton.bones if bone.channels}
    if not moving:
        raise ValueError(f"{path} cannot move this skeleton, which has no degrees of freedom.")
    frames: list[tuple[_Line, dict[str, np.ndarray]]] = []
    degrees = skeleton.degrees
    for line in _lines(Path(path)):
        name = line.words[0]
        if line.key == ":samples-per-second" and rate is None:
            rate = line.numbers(1).item()
        elif name.startswith(":"):
            degrees = {":degrees": True, ":radians": False}.get(line.key, degrees)
        elif len(line.words) == 1 and name.isdecimal() and len(name) < 12:
            if frames and int(name) != int(frames[-1][0].key) + 1:
                raise line.error(f"frame {name} cannot follow frame {frames[-1][0].key}.")
            frames.append((line, {}))
        elif not frames:
            raise line.error(f"an AMC motion begins with a frame's number, not {name[:40]!r}.")
        elif name not in moving:
            raise line.error(unknown("bone", name[:40], moving))
        elif name in frames[-1][1]:
            raise line.error(f"{name} comes twice in frame {frames[-1][0].key}.")
        else:
            frames[-1][1][name] = line.numbers(moving[name])
    if not frames:
        raise ValueError(f"{path} has no frames.")
    require_positive(f"The rate of {path}", rate := RATE if rate is None else rate)
    for line, frame in frames:
        if missing := [name for name in moving if name not in frame]:
            raise line.error(f"frame {line.key} has no {missing[0]}. Is the file cut off?")
    values = np.array([np.concatenate([frame[name] for name in moving]) for _, frame in frames])
    angles = [name[-2] == "r" for name in skeleton.channels]
    # An angle that passes 180 degrees is stored as a jump of a whole turn.
    turns = values[:, angles] if degrees else np.degrees(values[:, angles])
    values[:, angles] = np.unwrap(turns, period=360, axis=0)
    return pd.DataFrame(
        {"time": np.arange(len(frames)) / rate} | dict(zip(skeleton.channels, values.T))
    )
