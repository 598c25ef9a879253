"""Where a video's frames are, found without decoding. Frame counts in headers are often wrong or absent."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

import av
import numpy as np


class Keyframe(NamedTuple):
    number: int
    decode_stamp: int


class FrameIndex(NamedTuple):
    total: int
    stamps: list[int]  # Each frame's timestamp, rising; empty where the file has none to trust.
    keyframes: list[Keyframe]


def index_from_table(stream: av.VideoStream, file_size: int) -> FrameIndex | None:
    """From the table of an MP4 or MOV file, which saves reading gigabytes. None unless the table settles it."""
    entries = stream.index_entries
    if "mov" not in stream.container.format.name or not 0 < len(entries) == stream.frames:
        return None
    table = np.array([(e.timestamp, e.is_keyframe, e.is_discard or e.pos + e.size > file_size) for e in entries])
    stamps, is_keyframe, unusable = table.T
    # The table has the times of decoding. Those of showing follow only if the order is the same or the rate constant.
    reordered = stream.codec_context.has_b_frames and len(np.unique(np.diff(stamps))) > 1
    if reordered or unusable.any() or not is_keyframe[0] or stream.start_time is None or (np.diff(stamps) <= 0).any():
        return None
    keyframes = [Keyframe(int(number), int(stamps[number])) for number in np.flatnonzero(is_keyframe)]
    return FrameIndex(len(stamps), (stamps - stamps[0] + stream.start_time).tolist(), keyframes)


def index_from_packets(packets: Iterable[av.Packet[av.VideoStream]], *, stamped: bool) -> FrameIndex:
    """From packets that start at a keyframe."""
    stamps: list[int | None] = []
    keyframes, shown_at = [], []
    for packet in packets:
        if packet.is_keyframe:
            shown_at.append(packet.pts or 0)
            keyframes.append(Keyframe(len(stamps), shown_at[-1] if packet.dts is None else packet.dts))
        if not packet.is_discard:
            stamps.append(packet.pts)
    known = {stamp for stamp in stamps if stamp is not None}
    # The clock goes back in recordings that were joined end to end.
    if not stamped or not known or len(known) < len(stamps) or shown_at != sorted(shown_at):
        return FrameIndex(len(stamps), [], keyframes)
    ordered = sorted(stamp for stamp in known if stamp >= shown_at[0])
    ranked = [key._replace(number=bisect_left(ordered, shown)) for key, shown in zip(keyframes, shown_at, strict=True)]
    return FrameIndex(len(ordered), ordered, ranked)
