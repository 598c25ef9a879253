"""Decodes videos to upright frames with square pixels."""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange, VideoReformatter
from numpy.typing import NDArray

from mozzie.errors import InputError
from mozzie.media.frame_index import FrameIndex, index_from_packets, index_from_table

MAX_FRAME_PIXELS = 100_000_000
_LONGEST_PAUSE = 10.0  # Seconds. In a broadcast stream, a longer one is the clock of another recording.
_CHEAP_PIXELS = 400_000_000  # So many decode in well under a second.
_HAS_GREY_PLANE = ("yuv420p", "yuv422p", "yuv444p", "yuvj420p", "yuvj422p", "yuvj444p")

# No playlists and no protocols: a file cannot send the decoder to other files or to the network.
_LOCAL_ONLY = {
    "protocol_whitelist": "file",
    "format_whitelist": "mov,avi,matroska,asf,flv,ogg,mxf,mpeg,mpegts,mpegvideo,m4v,h264,hevc,mjpeg,jpeg_pipe",
}


class Frame(NamedTuple):
    number: int
    time: float | None  # Seconds since the first frame; None where the file does not say.
    pixels: NDArray[np.uint8]  # [height, width, 3] RGB, or [height, width] grey
    recording: int = 0  # Rises at each place where another recording was joined on.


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


def stream_frames(path: Path, *, grey: bool = False, start: int = 0, halvings: int = 0) -> Iterator[Frame]:
    """Every frame from number `start` on, `halved` so many times."""
    with _opened(path) as video:
        video.halvings = halvings
        yield from video.stream_from(start, grey)


def halved(pixels: NDArray[Any], times: int) -> NDArray[Any]:
    """Each time, an odd last row or column goes, so that positions scale exactly."""
    for _ in range(times):
        height, width = (side // 2 for side in pixels.shape[:2])
        pixels = cv2.resize(pixels[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
    return pixels


def survey_frames(path: Path, count: int) -> list[Frame]:
    """About `count` grey frames from all over the video. Those of a long one lie just after its keyframes, since
    frames at even intervals could cost as much as decoding it all."""
    with _opened(path) as video:
        total, starts = video.index.total, np.array([keyframe.number for keyframe in video.index.keyframes])
        # Uneven, so as not to fall in step with a flicker or a blinking light.
        places = (np.arange(count) + np.arange(count) * 0.618034 % 0.8) / (count - 0.2)
        numbers = places * total
        if len(starts) >= 4 and total * video.size[0] * video.size[1] > _CHEAP_PIXELS:
            start = starts[np.searchsorted(starts, numbers, "right") - 1]
            numbers = start + (numbers - start) * min(0.12, 8 * count / total)
            if video.index.stamps:
                video.stream.codec_context.skip_frame = "NONREF"  # A frame nearby does as well.
        return list(video.pick(range(total) if total <= count else np.unique(numbers.astype(int)).tolist(), True))


def sample_frames(path: Path, count: int) -> list[Frame]:
    """`count` frames spread evenly from the first to the last, or all of them if there are fewer."""
    return [clip[-1] for clip in sample_sequences(path, count)]


def sample_sequences(path: Path, count: int, *, frames_before: int = 0, grey: bool = False) -> Iterator[list[Frame]]:
    """The frames of `sample_frames`, each at the end of a list of those that lead up to it."""
    with _opened(path) as video:
        total = video.index.total
        moments = np.linspace(0, total - 1, min(count, total)).round().astype(int).tolist()
        spans = deque((max(0, end - frames_before), end) for end in moments)
        wanted = sorted({number for start, end in spans for number in range(start, end + 1)})
        held: list[Frame] = []
        for frame in video.pick(wanted, grey):
            held.append(frame)
            if spans and frame.number >= spans[0][1]:
                yield held.copy()
                while spans and spans[0][1] <= frame.number:
                    spans.popleft()
                held = [kept for kept in held if spans and kept.number >= spans[0][0]]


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
        bare = motion_jpeg or bool(container.format.flags & av.format.Flags.no_timestamps.value)
        # A broadcast stream may be recordings joined end to end, and its mean rate is then nonsense.
        self.joinable = bool(container.format.flags & av.format.Flags.ts_discont.value)
        stated = stream.guessed_rate if self.joinable else stream.average_rate or stream.guessed_rate
        rate = None if motion_jpeg else codec.framerate if bare else stated
        self.rate = float(rate) if rate else None
        # AVI has only the order of decoding. FFmpeg works out the order of showing for MPEG-4, but not for H.264.
        self.stamped = not bare and not (
            container.format.name == "avi" and codec.has_b_frames and codec.name != "mpeg4"
        )
        self.origin: int | None = None  # The first frame's timestamp
        self.last_number, self.last_time = 0, 0.0
        self.lost_time = 0.0  # What the file's clock lacks, after joins.
        self.recording = 0
        self.halvings = 0
        self.matrix: bytes | None = None
        self.packets_read = 0
        self.queue = self.packets()
        self.reformatter = VideoReformatter()

    @cached_property
    def index(self) -> FrameIndex:
        index = index_from_table(self.stream, self.path.stat().st_size)
        if index is None:
            with _opened(self.path) as twin:
                index = index_from_packets(twin.queue, stamped=self.stamped)
        if not index.total:
            raise self._empty()
        self.stamped, self.origin = bool(index.stamps), index.stamps[0] if index.stamps else None
        return index

    def stream_from(self, start: int, grey: bool) -> Iterator[Frame]:
        if start:
            return self.pick(range(start, self.index.total), grey)
        return (self._convert(number, frame, grey) for number, frame in enumerate(self._decode()))

    def pick(self, numbers: Iterable[int], grey: bool) -> Iterator[Frame]:
        """The frames with these rising numbers. The next frame stands in for one that does not decode."""
        keyframes = self.index.keyframes
        frames, position = self._numbered(0), -1
        for wanted in numbers:
            if wanted <= position:
                continue
            key = bisect_right(keyframes, wanted, key=lambda keyframe: keyframe.number) - 1
            if key > 0 and keyframes[key].number > max(position + 1, self.packets_read):
                frames = self._seek(key) if self.index.stamps else self._skip_to(keyframes[key].number)
            found = next((pair for pair in frames if pair[0] >= wanted), None)
            if found is None:
                return
            position = found[0]
            yield self._convert(*found, grey)

    def packets(self) -> Iterator[av.Packet[av.VideoStream]]:
        """The packets from the next keyframe on, to the end of the file or to where it was cut off."""
        damaged = None  # Held back, since half a last packet costs the frames that the decoder is working on.
        suspect = None  # The last packets before a join are flagged too, but are whole.
        try:
            for packet in dropwhile(lambda packet: not packet.is_keyframe, self.container.demux(self.stream)):
                if suspect is not None and packet.is_keyframe:
                    if not self._is_join(((packet.dts or 0) - (suspect.dts or 0)) * self.tick):
                        _warn_of_damage(self.path)
                    suspect = None
                if packet.size and damaged is not None:
                    yield damaged
                if packet.is_corrupt:
                    damaged = suspect = packet
                elif packet.size:
                    damaged = None
                    yield packet
        except av.InvalidDataError, av.EOFError:
            _warn_of_damage(self.path)
        if suspect is not None:
            _warn_of_damage(self.path)

    def _is_join(self, pause: float) -> bool:
        return self.joinable and not 0 <= pause <= max(_LONGEST_PAUSE, 10 / (self.rate or 1))

    def _seek(self, key: int) -> Iterator[tuple[int, av.VideoFrame]]:
        keyframes, number = self.index.keyframes, self.index.keyframes[key].number
        # Containers differ in which timestamp they seek by, and some land late: then try the keyframes before.
        for target in (self.index.stamps[number], *(keyframe.decode_stamp for keyframe in keyframes[key::-1])):
            self.container.seek(target, stream=self.stream)
            self.queue, self.packets_read = self.packets(), number
            frames = self._numbered(number)
            first = list(islice(frames, 1))
            if first and first[0][0] <= number:
                break
        yield from first
        yield from frames

    def _skip_to(self, number: int) -> Iterator[tuple[int, av.VideoFrame]]:
        """With no timestamps to seek by, pass over the packets before a keyframe without decoding them."""
        deque(islice(self.queue, number - self.packets_read), maxlen=0)
        self.packets_read = number
        self.stream.codec_context.flush_buffers()
        return self._numbered(number)

    def _numbered(self, first: int) -> Iterator[tuple[int, av.VideoFrame]]:
        stamps = self.index.stamps
        for count, frame in enumerate(self._decode(), first):
            yield bisect_left(stamps, frame.pts or 0) if stamps else count, frame

    def _decode(self) -> Iterator[av.VideoFrame]:
        for packet in self.queue:
            self.packets_read += 1
            yield from self._decode_packet(packet)
        yield from self._decode_packet(None)
        if self.origin is None:
            raise self._empty()

    def _decode_packet(self, packet: av.Packet[av.VideoStream] | None) -> list[av.VideoFrame]:
        try:
            frames = self.stream.decode(packet)
        except av.InvalidDataError:
            _warn_of_damage(self.path)
            return []
        if frames and self.origin is None:
            self.origin = frames[0].pts or 0
        return frames

    def _time(self, number: int, frame: av.VideoFrame) -> float | None:
        """By the frame's timestamp for as long as those rise, and else by the rate. Time goes on across a join."""
        due = self.last_time + (number - self.last_number) / self.rate if self.rate else None
        time = due
        if self.stamped and frame.pts is not None:
            time = (frame.pts - (self.origin or 0)) * self.tick + self.lost_time
            if due is not None and number == self.last_number + 1 and self._is_join(time - self.last_time):
                self.lost_time, self.recording, time = self.lost_time + due - time, self.recording + 1, due
            elif time < self.last_time:
                self.stamped, time = False, due
        self.last_number, self.last_time = number, time or 0.0
        return time

    def _convert(self, number: int, frame: av.VideoFrame, grey: bool) -> Frame:
        pixels: NDArray[Any]
        direct = grey and frame.format.name in _HAS_GREY_PLANE
        if direct:  # Several times faster than FFmpeg's conversion.
            plane = frame.planes[0]
            pixels = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: frame.height, : frame.width]
            pixels = pixels if pixels.shape[::-1] == self.size else cv2.resize(pixels, self.size)
        else:
            pixels = self.reformatter.reformat(frame, *self.size, "gray" if grey else "rgb24", threads=1).to_ndarray()
        if frame.interlaced_frame:  # Two moments in one frame would show each animal twice.
            pixels = pixels[::2].repeat(2, axis=0)[: len(pixels)]
        if self.matrix is None:  # Read once: a frame's side data keep it from being freed.
            self.matrix = bytes(frame.side_data.get("DISPLAYMATRIX") or b"")
        pixels = halved(_upright(pixels, self.matrix), self.halvings)
        if direct and "yuvj" not in frame.format.name and frame.color_range != ColorRange.JPEG:
            pixels = cv2.addWeighted(pixels, 255 / 219, pixels, 0, -16 * 255 / 219)
        else:
            pixels = pixels.copy()  # The decoder may still need a frame that took no conversion.
        time = self._time(number, frame)
        return Frame(number, time, np.asarray(pixels, np.uint8), self.recording)

    def _empty(self) -> InputError:
        return InputError(f"Cannot read the video {self.path}: none of its frames decodes.")


def _upright(pixels: NDArray[np.generic], matrix: bytes) -> NDArray[np.generic]:
    """Apply the display matrix, which turns and mirrors, to the nearest quarter turn."""
    if not matrix:
        return pixels
    across, x_to_y, _, y_to_x, down = np.frombuffer(matrix, np.int32)[:5].tolist()
    if abs(x_to_y) > abs(across):
        pixels, across, down = pixels.swapaxes(0, 1), y_to_x, x_to_y
    return pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]


@cache
def _warn_of_damage(path: Path) -> None:
    from mozzie.terminal import warn

    warn(f"{path} is damaged or cut off. The frames that do not decode are left out.")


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
