"""Whether a video's tracking can be trusted, and what was left out of it."""

from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from mozzie.detection.scene import Scene
from mozzie.detection.steadying import shift_of
from mozzie.tracking.linking import frame_seconds
from mozzie.tracking.mirrors import find_mirror
from mozzie.tracking.rows import Rows, chunks
from mozzie.tracking.weeding import Tally

_LEAST_USED = 0.5
_LEAST_STEADINESS = 0.75
_LEAST_FOUND = 0.7  # Of a known number of animals.
_MOST_UNFOLLOWED = 0.3  # Of the positions.


class Verdict(NamedTuple):
    status: Literal["ok", "doubtful", "no_mosquito"]
    frames_used: float  # A share.
    steadiness: float  # 1 less the count's mean distance from its median, as a share of the median.
    left_out: list[str]
    doubts: list[str]

    @property
    def sentence(self) -> str:
        opening = {
            "ok": "Tracking is sound",
            "doubtful": "Tracking is doubtful",
            "no_mosquito": "No animals were found",
        }
        reasons = f": {'; '.join(self.doubts)}" if self.doubts else ""
        count = "" if self.status == "no_mosquito" else f", and the count is {self.steadiness:.0%} steady"
        left_out = f" Left out: {'; '.join(self.left_out)}." if self.left_out else ""
        return f"{opening[self.status]}{reasons}. {self.frames_used:.0%} of the frames are used{count}.{left_out}"


def judge(file: Path, moments: Rows, scene: Scene, tally: Tally, length: float, expected: int | None) -> Verdict:
    """`expected` is the known number of animals in all arenas together."""
    used = moments["scene"] >= 0
    counts = sum((np.bincount(rows["frame"], minlength=len(used)) for rows in chunks(file)), np.zeros(len(used)))[used]
    positions, usual = counts.sum(), float(np.median(counts)) if used.any() else 0.0
    steadiness = max(0.0, 1 - float(np.abs(counts - usual).mean()) / usual) if usual else 0.0
    shift = max(
        shift_of(pose, scene.size[::-1]) for pose in np.unique(moments["pose"][:: 1 + len(used) // 500], axis=0)
    )
    left_out = {
        f"{np.count_nonzero(~used):,} frames, in which something covers the scene or the light is out": not used.all(),
        **{
            f"a clock, lamp or glint at x={columns.start * scene.scale}, y={rows.start * scene.scale}": True
            for rows, columns in scene.overlays[:3]
        },
        f"{len(scene.overlays) - 3} more such places": len(scene.overlays) > 3,
        f"a movement of the camera by {shift:.0f} px, which was followed": shift >= 1,
        f"{tally.fixed:,} positions of things that come and go in one place": tally.fixed > 0.01 * positions,
        f"{tally.brief:,} positions too brief to follow": tally.brief > 0.01 * positions,
        f"{tally.surplus:,} positions over the known number of animals": tally.surplus > 0.01 * positions,
    }
    found = positions / max(1, len(counts))
    mirror = find_mirror(file, round(max(1, 0.25 / frame_seconds(moments))), length)
    doubts = {
        "something covers the scene in most frames, or the camera does not stand still": used.mean() < _LEAST_USED,
        f"the count, {found:.1f} on average, is unsteady": bool(positions) and steadiness < _LEAST_STEADINESS,
        f"{found:.1f} of {expected} animals were found": 0 < found < _LEAST_FOUND * (expected or 0),
        "much of what moves cannot be followed from frame to frame": tally.brief > _MOST_UNFOLLOWED * positions,
        "both bright and dark things move; give a region that holds only the animals": scene.rival > 0.6 and found > 0,
        f"the animals have a reflection in a wall {mirror}; give a region that leaves it out": bool(mirror),
    }
    reasons = [reason for reason, holds in doubts.items() if holds]
    status: Literal["ok", "doubtful", "no_mosquito"] = "doubtful" if reasons else "ok" if positions else "no_mosquito"
    return Verdict(status, float(used.mean()), steadiness, [what for what, holds in left_out.items() if holds], reasons)
