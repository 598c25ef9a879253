from datetime import datetime, timedelta

import numpy as np
import pytest
from PIL import ExifTags, Image
from scenes import table_of

from mozzie.audit.check import check_data
from mozzie.audit.copies import inspect_files
from mozzie.config.data import DataSettings
from mozzie.tables.samples import read_samples

START = datetime(2025, 6, 2, 9)


def shot(number, second=None, camera="Pixel 9"):
    photo, exif = (
        Image.fromarray(np.random.default_rng(number).integers(256, size=(4, 64), dtype=np.uint8)),
        Image.Exif(),
    )
    if second is not None:
        exif[ExifTags.Base.Model] = camera
        time = START + timedelta(seconds=int(second))
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{time:%Y:%m:%d %H:%M:%S}"
    photo.info["exif"] = exif.tobytes()
    return photo


def grouped(folder, seconds, species, cameras=None, group_by=(), **columns):
    cameras = cameras or ["Pixel 9"] * len(seconds)
    photos = {f"{n:03}.jpg": shot(n, *taken) for n, taken in enumerate(zip(seconds, cameras, strict=True))}
    table = table_of(folder, photos, species=list(species), **columns)
    return inspect_files(read_samples(table, DataSettings(group_by=group_by)))


def numbers(samples):
    return samples.rows["group"].factorize()[0].tolist()


def test_shots_that_follow_each_other_are_one_insect(tmp_path):
    insects = np.arange(18) // 3
    samples = grouped(tmp_path, insects * 1200 + np.arange(18) % 3 * 200, np.array(["A", "B"])[insects // 3])
    assert numbers(samples) == insects.tolist()
    assert samples.marks == ("no specimen ids",)
    told = samples.rows.drop(columns=["path", "digest"]).to_csv() + " ".join(samples.notes)
    assert "18 photos form 6 series" in told
    assert "2025" not in told
    assert "Pixel" not in told
    assert "in 6 groups" in check_data(tmp_path / "table.csv", DataSettings()).summary


def test_another_camera_or_label_or_no_time_is_another_insect(tmp_path):
    samples = grouped(tmp_path, [0, 10, 20, 30, None, None], "AAABAB", ["x", "x", "y", "x", "x", "x"])
    assert numbers(samples) == [0, 0, 1, 2, 3, 4]


def test_ids_and_group_by_rule(tmp_path):
    assert numbers(grouped(tmp_path, range(7), "A" * 7, specimen=[*"abcde", "", ""])) == [0, 1, 2, 3, 4, 5, 5]
    assert numbers(grouped(tmp_path, range(7), "A" * 7, group_by="image")) == list(range(7))


def test_work_without_a_pause_is_cut_into_unbroken_blocks_between_insects(tmp_path):
    insects = np.arange(60) // 3
    samples = grouped(tmp_path, insects * 60 + np.arange(60) % 3 * 5, "A" * 30 + "B" * 30)
    assert numbers(samples) == (insects // 2).tolist()
    assert "split by blocks of time" in samples.marks
    assert "unbroken blocks of time" in samples.notes[-1]


def test_a_class_of_few_insects_is_not_cut(tmp_path):
    insects = np.arange(36) // 6
    samples = grouped(tmp_path, insects * 1200 + np.arange(36) % 6, np.array(list("ABC"))[insects % 3])
    assert numbers(samples) == insects.tolist()


@pytest.mark.parametrize("name", ["IMG_20250602_09{:02}00.jpg", "WhatsApp Image 2025-06-02 at 09.{:02}.00.jpg"])
def test_a_name_gives_the_time_where_exif_was_stripped(tmp_path, name):
    photos = {name.format(minute): shot(minute) for minute in (0, 1, 10, 20, 30, 40, 43)}
    assert numbers(inspect_files(read_samples(table_of(tmp_path, photos), DataSettings()))) == [0, 0, 1, 2, 3, 4, 4]
