"""A jointed body, posed by the angles of a motion capture."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from ..core.printing import readable


class Bone(NamedTuple):
    name: str
    parent: int
    """Its parent's place among the bones, which comes before its own. The root's is -1."""
    offset: Float[np.ndarray, " 3"]
    """From the parent's end to its own, at rest."""
    axes: Float[np.ndarray, " 3"]
    """The angles, in degrees, of the frame in which it turns."""
    order: str
    """In which its turns about x, y and z are made."""
    channels: tuple[str, ...]
    """Its freedoms, such as "rx" or "ty", as a motion lists them."""


class Skeleton(NamedTuple):
    bones: tuple[Bone, ...]
    degrees: bool
    """Whether a motion's angles are in degrees, unless it says so itself."""

    @property
    def channels(self) -> list[str]:
        return [f"{bone.name}.{channel}" for bone in self.bones for channel in bone.channels]

    def positions(self, motion: Mapping[str, Any] | Any) -> Float[np.ndarray, "frames bones 3"]:
        """Each bone's end, in the skeleton's units, with y up. A channel left out is zero."""
        frames = len(motion[next(iter(motion))])

        def vectors(bone: Bone, kind: str) -> np.ndarray:
            names = (f"{bone.name}.{kind}{axis}" for axis in "xyz")
            return np.stack([motion[x] if x in motion else np.zeros(frames) for x in names], 1)

        turns, ends = [], []
        for bone in self.bones:
            frame, turn = _turn(bone.order, bone.axes), _turn(bone.order, vectors(bone, "r"))
            turn = frame * turn * frame.inv()
            if bone.parent < 0:
                turns.append(turn)
                ends.append(bone.offset + vectors(bone, "t"))
            else:
                turns.append(turns[bone.parent] * turn)
                ends.append(ends[bone.parent] + turns[-1].apply(bone.offset))
        return np.stack(ends, 1)

    __repr__ = readable

    def _shown(self) -> dict[str, Any]:
        return {"bones": [bone.name for bone in self.bones], "channels": self.channels}


def _turn(order: str, angles: np.ndarray) -> Rotation:
    return Rotation.from_euler(order, angles[..., ["xyz".index(x) for x in order]], degrees=True)
