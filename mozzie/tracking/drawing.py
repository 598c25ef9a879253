"""What people look at: the picture of the detections, the overlay video and the heat-map."""

import textwrap
from bisect import bisect_right
from collections import deque
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from mozzie.detection.boxes import Picture
from mozzie.detection.shapes import outline_of
from mozzie.files import atomic
from mozzie.media.videos import stream_frames
from mozzie.tracking.kinematics import occupancy_of
from mozzie.tracking.rows import by_frame, points, read_rows
from mozzie.tracking.tracks import Tracks

_TAIL_FRAMES = 12
_UNKNOWN_RATE = 25
_ARENA, _IGNORED = (255, 200, 0), (220, 0, 0)
_COLOURS = (230, 25, 75), (60, 180, 75), (0, 130, 255), (255, 130, 0), (170, 60, 230), (0, 200, 200), (240, 50, 230)


def write_overlay(path: Path, tracks: Tracks, target: Path) -> None:
    """The video with a ring, a number and a short tail on each tracked animal."""
    rate = Fraction(tracks.rate if tracks.timed else _UNKNOWN_RATE).limit_denominator(1001)
    radius = max(4, round(0.7 * tracks.animal_length))
    tails: dict[int, deque[list[int]]] = {}
    with atomic(target) as draft, av.open(str(draft.absolute()), "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate, {"preset": "ultrafast", "crf": "26"})
        codec = stream.codec_context
        codec.width, codec.height = (side + side % 2 for side in (tracks.width, tracks.height))  # H.264 needs it.
        codec.pix_fmt = "yuv420p"
        positions = by_frame(tracks.file, tracks.frames)
        for frame, rows, pose in zip(stream_frames(path), positions, tracks.moments["pose"], strict=True):
            picture = cv2.copyMakeBorder(frame.pixels, 0, tracks.height % 2, 0, tracks.width % 2, cv2.BORDER_REPLICATE)
            tails = {track: tails.get(track) or deque(maxlen=_TAIL_FRAMES) for track in rows["track"].tolist()}
            places = (points(rows) @ pose[:, :2].T + pose[:, 2]).round().astype(int)
            for (track, tail), (x, y) in zip(tails.items(), places.tolist(), strict=True):
                tail.append([x, y])
                colour = _COLOURS[track % len(_COLOURS)]
                cv2.polylines(picture, [np.array(tail)], False, colour)
                cv2.circle(picture, (x, y), radius, colour)
                cv2.putText(picture, str(track), (x + radius, y - radius), cv2.FONT_HERSHEY_SIMPLEX, 0.35, colour)
            planes = np.asarray(cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        container.mux(stream.encode())


def first_picture(path: Path, tracks: Tracks) -> Picture:
    """The first frame that is used, in RGB."""
    return next(stream_frames(path, start=int(tracks.used[:1].sum()))).pixels


def write_detections(first: Picture, tracks: Tracks, target: Path) -> None:
    """The first frame with its animals ringed, all paths, the arenas, what is ignored, and below it the verdict."""
    zoom = float(np.clip(1, 960 / max(first.shape), 1920 / max(first.shape)))
    picture = cv2.resize(first, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
    rows = read_rows(tracks.file)
    animals = rows[: bisect_right(rows["frame"], int(tracks.used[:1].sum()))]
    dots = rows[:: 1 + len(rows) // 200_000 | 1]
    across, down = ((points(dots) + 0.5) * zoom).astype(int).clip(0, np.array(picture.shape[1::-1]) - 1).T
    picture[down, across] = np.take(_COLOURS, dots["track"], axis=0, mode="wrap")
    outlined = (tracks.arenas, _ARENA), ([tracks.region] if tracks.region else [], _ARENA), (tracks.overlays, _IGNORED)
    for shapes, colour in outlined:
        cv2.polylines(
            picture, [(outline_of(shape) * zoom).round().astype(np.int32) for shape in shapes], True, colour, 2
        )
    for number, shape in enumerate(tracks.arenas if len(tracks.arenas) > 1 else (), start=1):
        corner = (outline_of(shape).min(0) * zoom + (3, 14)).astype(int).tolist()
        cv2.putText(picture, str(number), corner, cv2.FONT_HERSHEY_SIMPLEX, 0.5, _ARENA)
    for track, centre in zip(
        animals["track"].tolist(), ((points(animals) + 0.5) * zoom).astype(int).tolist(), strict=True
    ):
        cv2.circle(
            picture, centre, max(6, round(0.8 * tracks.animal_length * zoom)), _COLOURS[track % len(_COLOURS)], 2
        )
    lines = textwrap.wrap(f"{len(animals)} in this frame. {tracks.verdict.sentence}", max(20, picture.shape[1] // 9))
    caption = np.full((20 * len(lines) + 10, picture.shape[1], 3), 255, np.uint8)
    ink = (0, 0, 0) if tracks.verdict.status == "ok" else _IGNORED
    for number, line in enumerate(lines, start=1):
        cv2.putText(caption, line, (6, 20 * number), cv2.FONT_HERSHEY_SIMPLEX, 0.5, ink)
    save_picture(np.vstack([picture, caption]), target)


def write_heat_map(first: Picture, tracks: Tracks, target: Path) -> None:
    """Occupancy over the first frame. The scale is a square root, or one resting animal would outshine all paths."""
    cell = max(1, max(tracks.width, tracks.height) // 160)
    shares = cv2.GaussianBlur(occupancy_of(tracks, (-(-tracks.height // cell), -(-tracks.width // cell))), (0, 0), 1)
    heat = cv2.resize(np.sqrt(shares / max(shares.max(), 1e-12)), (tracks.width, tracks.height))
    colours = cv2.applyColorMap((heat * 255).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    scene = cv2.cvtColor(cv2.cvtColor(first, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    save_picture(cv2.addWeighted(colours, 0.75, scene, 0.25, 0), target)


def save_picture(rgb: Picture, target: Path) -> None:
    with atomic(target) as draft:
        draft.write_bytes(cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes())
