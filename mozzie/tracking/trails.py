"""Pictures of the last seconds of movement, so that an image model sees speed and path."""

import cv2
import numpy as np

from mozzie.detection.boxes import Picture
from mozzie.tracking.kinematics import steps_of
from mozzie.tracking.rows import points
from mozzie.tracking.tracks import Tracks

_SPEEDS = np.log([0.004, 0.5])  # Frame diagonals a second at the two ends of the colour scale.
_CANVAS = 448  # Drawn at one size and then resized, so that lines look alike at any input size.
_LINE, _DOT = 7, 7


def trail_moments(tracks: Tracks, count: int, seconds: float) -> list[int]:
    """Evenly spread frames, late enough for a whole trail where the video is long enough."""
    first = min(seconds * tracks.rate, (tracks.frames - 1) * 2 / 3)
    moments = np.linspace(tracks.frames - 1, first, count).round()
    # A moment that is covered gives way to the last that was not.
    return sorted(set(tracks.used[(np.searchsorted(tracks.used, moments, "right") - 1).clip(0)].tolist()))


def draw_trails(tracks: Tracks, frame: int, seconds: float, size: int) -> Picture:
    """On black: a white dot on each animal, and its path, coloured from blue (slow) to red (fast), fading with age."""
    now = float(tracks.moments["time"][frame])
    rows = tracks.between(now - seconds, now)
    steps = steps_of(rows, tracks)
    corner, far_corner = np.reshape(tracks.bounds, (2, 2))
    scale = _CANVAS / (far_corner - corner)
    starts, ends = (((spots + 0.5 - corner) * scale).astype(int).tolist() for spots in (steps.start, steps.end))

    speed = np.log(steps.distance / steps.seconds / tracks.diagonal + 1e-9)
    palette = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_TURBO).reshape(256, 3)[:, ::-1]
    colours = (
        palette[np.interp(speed, _SPEEDS, (20, 235)).astype(int)] * (1 - 0.4 * (now - steps.time) / seconds)[:, None]
    )

    canvas = np.zeros((_CANVAS, _CANVAS, 3), np.uint8)
    oldest_first = np.argsort(steps.time, kind="stable")
    for index in oldest_first[steps.moving[oldest_first]]:
        cv2.line(canvas, starts[index], ends[index], colours[index].tolist(), _LINE)
    if len(rows):
        frames = rows["frame"]
        last = rows[frames == frames[-1]]
        latest = points(last)
        for centre in ((latest + 0.5 - corner) * scale).astype(int).tolist():
            cv2.circle(canvas, centre, _DOT, (255, 255, 255), cv2.FILLED)
    return cv2.resize(canvas, (size, size), interpolation=cv2.INTER_AREA)
