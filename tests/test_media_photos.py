from contextlib import suppress

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from mozzie.errors import InputError
from mozzie.media import photos
from mozzie.media.finding import PHOTO_SUFFIXES, find_media
from mozzie.media.photos import photo_size, read_photo, read_shot

# How a camera stores an upright picture under each EXIF orientation.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: a[::-1, ::-1],
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def picture():
    pixels = np.full((64, 96, 3), 200, np.uint8)
    pixels[:32, :32] = (200, 30, 30)
    return pixels


def assert_close(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, np.uint8)
    assert np.abs(actual.astype(int) - expected).mean() < 4


@pytest.mark.parametrize("suffix", [".JPG", ".png", ".tif", ".webp", ".heic"])
def test_every_orientation_comes_out_upright(tmp_path, suffix):
    pillow_heif.register_heif_opener()
    for orientation, store in STORED.items():
        path, exif = tmp_path / f"蚊 é{orientation}{suffix}", Image.Exif()
        exif[0x0112] = orientation
        Image.fromarray(store(picture())).save(path, exif=exif.tobytes())
        assert_close(read_photo(path), picture())
        assert photo_size(path) == (96, 64)


@pytest.mark.parametrize(("mode", "suffix"), [("CMYK", ".jpg"), ("CMYK", ".tif"), ("P", ".png"), ("RGBA", ".webp")])
def test_colour_modes_become_rgb(tmp_path, mode, suffix):
    Image.fromarray(picture()).convert(mode, palette=Image.Palette.ADAPTIVE).save(path := tmp_path / f"a{suffix}")
    assert_close(read_photo(path), picture())


@pytest.mark.parametrize(
    ("white", "kind", "suffix"),
    [(255, "u1", ".jpg"), (65535, "u2", ".png"), (65535, ">u2", ".tif"), (4095, "u2", ".tif"), (1, "f4", ".tif")],
)
def test_grey_of_any_depth_keeps_its_brightness(tmp_path, white, kind, suffix):
    grey = picture()[..., 1]
    Image.fromarray((grey / 255 * white).astype(kind)).save(path := tmp_path / f"a{suffix}")
    assert_close(read_photo(path), np.dstack([grey] * 3))


def test_transparency_shows_as_white(tmp_path):
    Image.new("RGBA", (4, 4), (10, 20, 30, 0)).save(tmp_path / "a.png")
    assert (read_photo(tmp_path / "a.png") == 255).all()


def test_reduced_decoding_keeps_the_shorter_side(tmp_path):
    Image.new("RGB", (1600, 800)).save(tmp_path / "a.jpg")
    assert [read_photo(tmp_path / "a.jpg", side).shape[0] for side in (100, 200, 201, 900)] == [100, 200, 400, 800]


def test_faulty_photos_are_named(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), dtype=np.uint8)
    Image.fromarray(noise).save(whole := tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes(whole.read_bytes()[:1500])
    (tmp_path / "text.jpg").write_text("hello")
    for name, cause in {"cut.jpg": "truncated", "text.jpg": "not JPEG", "gone.jpg": "no such file"}.items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            read_photo(tmp_path / name)
    monkeypatch.setattr(photos, "MAX_PIXELS", 1000)
    with pytest.raises(InputError, match="over the limit"):
        read_photo(whole)


def test_finding_skips_junk_and_survives_a_loop(tmp_path):
    for name in ["b/2.JPG", "b/._2.JPG", "b/Thumbs.db", ".DS_Store", "__MACOSX/1.jpg", "a/deep/1.png", "notes.txt"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert list(find_media(tmp_path, PHOTO_SUFFIXES)) == [tmp_path / "a/deep/1.png", tmp_path / "b/2.JPG"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damaged_exif_gives_a_photo_or_a_message(tmp_path):
    exif, rng = Image.Exif(), np.random.default_rng(0)
    exif.update({0x0112: 6, 0x0110: "Pixel 9"})
    exif.get_ifd(0x8769)[0x9003] = "2025:06:02 09:00:00"
    Image.new("RGB", (16, 8)).save(path := tmp_path / "a.jpg", exif=exif)
    assert str(read_shot(path).time) == "2025-06-02 09:00:00"
    content, shapes = np.frombuffer(path.read_bytes(), np.uint8), set()
    for _ in range(300):
        damaged = content.copy()
        damaged[rng.integers(30, 130, 3)] = rng.choice([0, 1, 2, 5, 255], 3)
        path.write_bytes(damaged)
        with suppress(InputError):
            shapes.add(read_shot(path).pixels.shape)
    assert shapes == {(16, 8, 3), (8, 16, 3)}
