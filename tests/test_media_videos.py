from fractions import Fraction

import av
import numpy as np
import pytest

from mozzie.errors import InputError
from mozzie.media import videos
from mozzie.media.videos import count_frames, probe, sample_frames, sample_sequences, stream_frames


def numbered(number, width=64, height=48):
    """A frame that shows its number as eight bars along the top."""
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[:16, :64] = np.repeat([255 * (number >> bit & 1) for bit in range(8)], 8)[:, None]
    return pixels


def shown(frame):
    bars = frame.pixels[8, 4:64:8].reshape(8, -1)[:, 0]
    return sum(1 << bit for bit in range(8) if bars[bit] > 128)


def write(path, frames, codec="libx264", pixels="yuv420p", stamps=None, set_up=None, options=None, muxer=None):
    with av.open(str(path), "w", options=muxer or {}) as container:
        stream = container.add_stream(codec, rate=25, options={"g": "10", **(options or {})})
        context = stream.codec_context
        (context.height, context.width), context.pix_fmt = frames[0].shape[:2], pixels
        if set_up:
            set_up(stream)
        for number, picture in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = stamps[number] if stamps else number, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def counting(path, total=100, **how):
    return write(path, [numbered(number) for number in range(total)], **how)


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("é.MP4", {}),
        ("ten_bit.mkv", {"pixels": "yuv420p10le"}),
        ("open_gop.mp4", {"options": {"x264-params": "open-gop=1"}}),
        ("a.ts", {}),
        ("a.avi", {}),
        ("a.h264", {}),
        ("b_frames.avi", {"codec": "mpeg4", "options": {"bf": "2"}}),
        ("grey.mkv", {"codec": "ffv1", "pixels": "gray"}),
        ("no_count.webm", {"codec": "libvpx", "muxer": {"live": "1"}}),
    ],
)
def test_samples_are_the_frames_that_they_claim_to_be(tmp_path, name, how):
    path = counting(tmp_path / name, **how)
    assert probe(path) == (64, 48, 25)
    assert [shown(frame) for frame in stream_frames(path, grey=True)] == list(range(100))
    assert [shown(frame) for frame in stream_frames(path, start=97)] == [97, 98, 99]
    picked = sample_frames(path, 4)
    assert [frame.number for frame in picked] == [shown(frame) for frame in picked] == [0, 33, 66, 99]
    assert [frame.time for frame in picked] == pytest.approx([0, 1.32, 2.64, 3.96])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.h264"])
def test_sampling_does_not_decode_the_whole_file(tmp_path, monkeypatch, name):
    path, decoded, decode = counting(tmp_path / name, 250), [], videos._Video._decode_packet
    monkeypatch.setattr(videos._Video, "_decode_packet", lambda *call: decoded.append(1) or decode(*call))
    assert [shown(frame) for frame in sample_frames(path, 2)] == [0, 249]
    assert len(decoded) < 80


def test_short_video_of_odd_size_gives_all_frames(tmp_path):
    path = write(tmp_path / "a.mp4", [numbered(number, 67, 35) for number in range(5)], pixels="yuv444p")
    assert [(shown(f), f.pixels.shape) for f in sample_frames(path, 32)] == [(n, (35, 67, 3)) for n in range(5)]


def test_clips_lead_up_to_each_moment(tmp_path):
    path = counting(tmp_path / "a.mp4", 21)
    by_frames = [list(map(shown, clip)) for clip in sample_sequences(path, 3, frames_before=2)]
    assert by_frames == [[0], [8, 9, 10], [18, 19, 20]]
    overlapping = [list(map(shown, clip)) for clip in sample_sequences(path, 3, frames_before=15)]
    assert overlapping == [[0], list(range(11)), list(range(5, 21))]


def test_variable_rate_keeps_its_times_from_a_late_start(tmp_path):
    path = counting(tmp_path / "a.mkv", 4, stamps=[50, 51, 60, 100])
    assert [frame.time for frame in sample_frames(path, 32)] == pytest.approx([0, 0.04, 0.4, 2])


def test_no_rate_is_invented(tmp_path):
    path = counting(tmp_path / "a.mjpeg", 5, codec="mjpeg", pixels="yuvj420p")
    assert probe(path).rate is None
    assert [(shown(frame), frame.time) for frame in sample_frames(path, 2)] == [(0, None), (4, None)]


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_display_rotation_is_applied(tmp_path, turns, mirrored):
    path = write(tmp_path / "a.mp4", [numbered(7)], set_up=lambda s: s.set_display_rotation(90 * turns, hflip=mirrored))
    expected = np.rot90(numbered(7), turns)[:, :: -1 if mirrored else 1]
    assert probe(path)[:2] == expected.shape[1::-1]
    assert np.abs(next(stream_frames(path)).pixels.astype(int) - expected).mean() < 3


def test_pixels_are_made_square(tmp_path):
    def squeeze(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(1, 2)

    assert probe(counting(tmp_path / "a.mp4", 1, set_up=squeeze))[:2] == (32, 48)


def test_interlaced_frames_show_one_moment(tmp_path):
    combed = np.zeros((64, 64, 3), np.uint8)
    combed[::2] = 255
    path = write(tmp_path / "a.mp4", [combed] * 2, options={"flags": "+ildct+ilme", "x264-params": "tff=1"})
    assert next(stream_frames(path, grey=True)).pixels.std() < 5


def test_joined_recordings_keep_one_size_and_a_rising_clock(tmp_path):
    small = counting(tmp_path / "small.ts", 20)
    large = write(tmp_path / "large.ts", [numbered(n).repeat(2, 0).repeat(2, 1) for n in range(20, 40)])
    (joined := tmp_path / "joined.ts").write_bytes(small.read_bytes() + large.read_bytes())
    frames = list(stream_frames(joined))
    assert len({frame.pixels.shape for frame in frames}) == 1
    assert [frame.time for frame in frames] == pytest.approx(np.arange(40) / 25)


@pytest.mark.parametrize("second_start", [0, 90_000])
def test_time_goes_on_across_a_join(tmp_path, capsys, second_start):
    first = counting(tmp_path / "first.ts", 4, stamps=[0, 1, 2, 10], options={"bf": "0"})
    second = counting(tmp_path / "second.ts", 3, stamps=[second_start + n for n in (0, 1, 5)], options={"bf": "0"})
    (joined := tmp_path / "joined.ts").write_bytes(first.read_bytes() + second.read_bytes())
    frames = list(stream_frames(joined))
    assert [frame.time * 25 for frame in frames] == pytest.approx([0, 1, 2, 10, 11, 12, 16])
    assert [frame.recording for frame in frames] == [0, 0, 0, 0, 1, 1, 1]
    assert "damaged" not in capsys.readouterr().err


@pytest.mark.parametrize("how", [{}, {"codec": "mjpeg", "pixels": "yuvj420p"}, {"pixels": "yuv420p10le"}])
def test_grey_frames_span_black_to_white_at_any_size(tmp_path, how):
    ramp = np.broadcast_to(np.linspace(0, 255, 66).astype(np.uint8)[:, None], (48, 66, 3)).copy()
    path = write(tmp_path / "a.mkv", [ramp], **how)
    for times in 0, 2:
        expected = videos.halved(ramp[..., 0].copy(), times)
        np.testing.assert_allclose(next(stream_frames(path, grey=True, halvings=times)).pixels, expected, atol=6)


def test_cut_off_video_gives_what_is_left_whatever_its_header_says(tmp_path, capsys):
    noise = np.random.default_rng(0).integers(0, 256, (60, 48, 64, 3), dtype=np.uint8)
    path = write(tmp_path / "a.mp4", noise, muxer={"movflags": "faststart"})
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 20 < count_frames(path) == len(list(stream_frames(path))) < 40
    assert len(sample_frames(path, 8)) == 8
    assert capsys.readouterr().err.count("cut off") == 1


def test_other_files_are_refused(tmp_path):
    counting(tmp_path / "real.mp4", 2)
    (tmp_path / "playlist.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
    (tmp_path / "empty.mp4").touch()
    for name in ("playlist.mp4", "empty.mp4", "gone.mp4"):
        with pytest.raises(InputError, match=name):
            sample_frames(tmp_path / name, 4)
