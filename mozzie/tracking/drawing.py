"""What people look at: the overlay video and the heat-map."""

from collections import deque
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image

from mozzie.detection.boxes import Picture
from mozzie.files import atomic
from mozzie.media.videos import sample_frames, stream_frames
from mozzie.tracking.kinematics import occupancy_of
from mozzie.tracking.tracks import Tracks, by_frame, points

_TAIL_FRAMES = 12
_UNKNOWN_RATE = 25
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
        for frame, rows in zip(stream_frames(path), by_frame(tracks), strict=True):
            picture = cv2.copyMakeBorder(frame.pixels, 0, tracks.height % 2, 0, tracks.width % 2, cv2.BORDER_REPLICATE)
            tails = {track: tails.get(track) or deque(maxlen=_TAIL_FRAMES) for track in rows["track"].tolist()}
            for (track, tail), (x, y) in zip(tails.items(), points(rows).round().astype(int).tolist(), strict=True):
                tail.append([x, y])
                colour = _COLOURS[track % len(_COLOURS)]
                cv2.polylines(picture, [np.array(tail)], False, colour)
                cv2.circle(picture, (x, y), radius, colour)
                cv2.putText(picture, str(track), (x + radius, y - radius), cv2.FONT_HERSHEY_SIMPLEX, 0.35, colour)
            planes = np.asarray(cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        container.mux(stream.encode())


def write_heat_map(path: Path, tracks: Tracks, target: Path) -> None:
    """Occupancy over the first frame. The scale is a square root, or one resting animal would outshine all paths."""
    cell = max(1, max(tracks.width, tracks.height) // 160)
    shares = cv2.GaussianBlur(occupancy_of(tracks, (-(-tracks.height // cell), -(-tracks.width // cell))), (0, 0), 1)
    heat = cv2.resize(np.sqrt(shares / max(shares.max(), 1e-12)), (tracks.width, tracks.height))
    colours = cv2.applyColorMap((heat * 255).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    scene = sample_frames(path, 1, grey=True)[0].pixels[..., None]
    save_picture((0.75 * colours + 0.25 * scene).astype(np.uint8), target)


def save_picture(rgb: Picture, target: Path) -> None:
    with atomic(target) as draft:
        Image.fromarray(rgb).save(draft, format="PNG", compress_level=1)
