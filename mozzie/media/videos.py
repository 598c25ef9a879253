"""Decodes videos to upright frames with square pixels.

Frame counts in headers are often wrong or absent, so frames are counted from the packets, which needs no decoding.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from mozzie.errors import InputError
from mozzie.media.finding import VIDEO_SUFFIXES as VIDEO_SUFFIXES

MAX_FRAME_PIXELS = 100_000_000

# No playlists and no protocols: a file cannot send the decoder to other files or to the network.
_LOCAL_ONLY = {
    "protocol_whitelist": "file",
    "format_whitelist": "mov,avi,matroska,asf,flv,ogg,mxf,mpeg,mpegts,mpegvideo,m4v,h264,hevc,mjpeg,jpeg_pipe",
}


class Frame(NamedTuple):
    number: int
    time: float | None  # Seconds since the first frame; None where the file does not say.
    pixels: NDArray[np.uint8]  # [height, width, 3] RGB, or [height, width] grey


class VideoInfo(NamedTuple):
    width: int
    height: int
    rate: float | None  # Mean frames per second; None where the file does not say.


def probe(path: Path) -> VideoInfo:
    """The size of the frames that the other functions give, and their rate. Decodes one frame."""
    with _opened(path) as video:
        height, width = next(video.stream_from(0, grey=True)).pixels.shape
        return VideoInfo(width, height, video.rate)


def count_frames(path: Path) -> int:
    with _opened(path) as video:
        return video.index.total


def stream_frames(path: Path, *, grey: bool = False, start: int = 0) -> Iterator[Frame]:
    """Every frame from number `start` on."""
    with _opened(path) as video:
        yield from video.stream_from(start, grey)


def sample_frames(path: Path, count: int, *, grey: bool = False) -> list[Frame]:
    """`count` frames spread evenly from the first to the last, or all of them if there are fewer."""
    return [clip[-1] for clip in sample_clips(path, count, grey=grey)]


def sample_clips(
    path: Path, count: int, *, frames_before: int = 0, seconds_before: float = 0.0, grey: bool = False
) -> Iterator[list[Frame]]:
    """The frames of `sample_frames`, each at the end of a list of those that lead up to it.

    The longer of the two lead-ups counts, as far as the video goes back. Seconds need a file that has times.
    """
    with _opened(path) as video:
        total = video.index.total
        moments = np.linspace(0, total - 1, min(count, total)).round().astype(int).tolist()
        starts = [max(0, min(end - frames_before, video.number_before(end, seconds_before))) for end in moments]
        spans = deque(zip(starts, moments, strict=True))
        wanted = sorted({number for start, end in spans for number in range(start, end + 1)})
        held: list[Frame] = []
        for frame in video.pick(wanted, grey):
            held.append(frame)
            if spans and frame.number >= spans[0][1]:
                yield held.copy()
                while spans and spans[0][1] <= frame.number:
                    spans.popleft()
                held = [kept for kept in held if spans and kept.number >= spans[0][0]]


class _Index(NamedTuple):
    total: int
    stamps: list[int]  # Each frame's timestamp, in order; empty where the file has none to trust.
    keyframes: list[tuple[int, int]]  # Each keyframe's number, and the timestamp to seek it by.


class _Video:
    """One open file, good for one pass."""

    def __init__(self, path: Path, container: InputContainer) -> None:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise InputError(f"Cannot read the video {path}: it holds no pictures in a known codec.")
        self.path, self.container, self.stream = path, container, stream
        codec = stream.codec_context
        codec.thread_type = "AUTO"
        width = round(codec.width * (stream.sample_aspect_ratio or 1))
        if max(width, codec.width) * codec.height > MAX_FRAME_PIXELS:
            raise InputError(f"The video {path} is over the limit of {MAX_FRAME_PIXELS // 10**6} megapixels a frame.")
        self.size = width, codec.height
        self.tick = float(stream.time_base or 0)
        # FFmpeg makes up 25 fps for a bare stream. Only a rate written in the stream itself is true.
        motion_jpeg = container.format.name in ("mjpeg", "jpeg_pipe")
        self.bare = motion_jpeg or bool(container.format.flags & av.format.Flags.no_timestamps.value)
        rate = None if motion_jpeg else codec.framerate if self.bare else stream.average_rate or stream.guessed_rate
        self.rate = float(rate) if rate else None
        # AVI stamps frames in the order of decoding, which is not the order of showing.
        self.stamped = not self.bare and not (container.format.name == "avi" and codec.has_b_frames)
        self.origin: int | None = None
        self.reformatter = VideoReformatter()

    @cached_property
    def index(self) -> _Index:
        stamps, keyframes = [], []
        with _opened(self.path) as twin:
            for packet in twin.packets():
                if packet.is_keyframe:
                    keyframes.append((packet.pts, packet.pts if packet.dts is None else packet.dts))
                if keyframes and not packet.is_discard and not packet.is_corrupt:
                    stamps.append(packet.pts)
        if not stamps:
            raise self._empty()
        known = {stamp for stamp in stamps if stamp is not None}
        if not self.stamped or len(known) < len(stamps) or _restarts(keyframes):
            return _Index(len(stamps), [], [])
        ordered = sorted(stamp for stamp in known if stamp >= _ticks(keyframes[0][0]))
        self.origin = ordered[0]
        return _Index(len(ordered), ordered, [(bisect_left(ordered, _ticks(pts)), _ticks(at)) for pts, at in keyframes])

    def number_before(self, number: int, seconds: float) -> int:
        """The earliest frame at most `seconds` before frame `number`."""
        if stamps := self.index.stamps:
            return bisect_left(stamps, stamps[number] - round(seconds / self.tick))
        return number - round(seconds * (self.rate or 0))

    def stream_from(self, start: int, grey: bool) -> Iterator[Frame]:
        if start:
            return self.pick(range(start, self.index.total), grey)
        return (self._convert(number, frame, grey) for number, frame in enumerate(self._decode()))

    def pick(self, numbers: Iterable[int], grey: bool) -> Iterator[Frame]:
        """The frames with these rising numbers. The next frame stands in for one that does not decode."""
        keyframes = self.index.keyframes
        frames, position = self._numbered(), -1
        for wanted in numbers:
            if wanted <= position:
                continue
            key = bisect_right(keyframes, wanted, key=lambda keyframe: keyframe[0]) - 1
            if key > 0 and keyframes[key][0] > position + 1:
                frames = self._seek(key)
            found = next((pair for pair in frames if pair[0] >= wanted), None)
            if found is None:
                return
            position = found[0]
            yield self._convert(*found, grey)

    def packets(self) -> Iterator["av.Packet[av.VideoStream]"]:
        """The packets that hold data, up to the end of the file or the point where it was cut off."""
        try:
            yield from (packet for packet in self.container.demux(self.stream) if packet.size)
        except (av.InvalidDataError, av.EOFError):
            return

    def _seek(self, key: int) -> Iterator[tuple[int, av.VideoFrame]]:
        keyframes = self.index.keyframes
        # Containers differ in which timestamp they seek by, and some land late: then try the keyframe before.
        for target in (self.index.stamps[keyframes[key][0]], *(at for _, at in keyframes[key::-1])):
            self.container.seek(target, stream=self.stream)
            frames = self._numbered()
            first = list(islice(frames, 1))
            if first and first[0][0] <= keyframes[key][0]:
                break
        yield from first
        yield from frames

    def _numbered(self) -> Iterator[tuple[int, av.VideoFrame]]:
        stamps = self.index.stamps
        for count, frame in enumerate(self._decode()):
            yield bisect_left(stamps, _ticks(frame.pts)) if stamps else count, frame

    def _decode(self) -> Iterator[av.VideoFrame]:
        for packet in self.packets():
            yield from self._decode_packet(packet)
        yield from self._decode_packet(None)
        if self.origin is None:
            raise self._empty()

    def _decode_packet(self, packet: "av.Packet[av.VideoStream] | None") -> list[av.VideoFrame]:
        try:
            frames = self.stream.decode(packet)
        except av.InvalidDataError:
            _warn_once(f"{self.path} is damaged or cut off. The frames that do not decode are left out.")
            return []
        if frames and self.origin is None:
            self.origin = _ticks(frames[0].pts)
        return frames

    def _convert(self, number: int, frame: av.VideoFrame, grey: bool) -> Frame:
        if self.stamped and frame.pts is not None:
            time: float | None = (frame.pts - _ticks(self.origin)) * self.tick
        else:
            time = number / self.rate if self.rate else None
        pixels = self.reformatter.reformat(frame, *self.size, "gray" if grey else "rgb24", threads=1).to_ndarray()
        if frame.interlaced_frame:  # Two moments in one frame would show each animal twice.
            pixels = pixels[::2].repeat(2, axis=0)[: len(pixels)]
        return Frame(number, time, np.ascontiguousarray(_upright(pixels, frame), dtype=np.uint8))

    def _empty(self) -> InputError:
        return InputError(f"Cannot read the video {self.path}: none of its frames decodes.")


def _ticks(stamp: int | None) -> int:
    return stamp or 0


def _restarts(keyframes: list[tuple[int | None, int | None]]) -> bool:
    """Whether the clock goes back, as in recordings that were joined end to end."""
    stamps = [_ticks(stamp) for stamp, _ in keyframes]
    return stamps != sorted(stamps)


def _upright(pixels: NDArray[np.generic], frame: av.VideoFrame) -> NDArray[np.generic]:
    """Apply the display matrix, which turns and mirrors, to the nearest quarter turn."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return pixels
    across, x_to_y, _, y_to_x, down = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(x_to_y) > abs(across):
        pixels, across, down = pixels.swapaxes(0, 1), y_to_x, x_to_y
    return pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]


@cache
def _warn_once(message: str) -> None:
    from mozzie.terminal import warn

    warn(message)


@contextmanager
def _opened(path: Path) -> Iterator[_Video]:
    if not path.is_file():
        raise InputError(f"Cannot read the video {path}: no such file.")
    try:
        with av.open(str(path.absolute()), container_options=_LOCAL_ONLY) as container:
            yield _Video(path, container)
    except av.FFmpegError as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not a video, or it is damaged or unfinished"
        raise InputError(f"Cannot read the video {path}: {cause}.") from error
