import sqlite3
from contextlib import closing
from itertools import chain

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from scenes import scene, table_of
from scenes import tray_with_insect as insect

from mozzie.audit import fingerprints
from mozzie.audit.check import check_data
from mozzie.audit.confounding import confound
from mozzie.audit.copies import inspect_files
from mozzie.audit.fingerprints import fingerprints_of
from mozzie.audit.likeness import near_copies
from mozzie.config.data import DataSettings
from mozzie.errors import InputError
from mozzie.tables.samples import read_samples


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MOZZIE_CACHE", str(tmp_path / "cache"))


def inspect(table, **settings):
    return inspect_files(read_samples(table, DataSettings(**settings)))


def test_copies_join_their_original_and_other_insects_do_not(tmp_path):
    photos = {f"{seed:02}.png": insect(seed) for seed in range(40)}
    for seed, pose in enumerate(Image.Transpose):
        photos[f"copy{seed}.jpg"] = insect(seed).resize((230, 170)).transpose(pose)
    photos["exact.png"] = insect(7)
    photos |= {f"blank{level}.png": Image.new("L", (64, 64), level) for level in (200, 201)}
    samples = inspect(table_of(tmp_path, photos))
    expected = [f"{seed:02}.png" for seed in (*range(40), *range(8))] + ["blank200.png", "blank201.png"]
    assert samples.rows["group"].tolist() == expected
    assert samples.rows["digest"].duplicated().sum() == 1
    assert "8 groups fewer" in samples.notes[-1]


def test_insects_smaller_than_a_thumbnail_pixel_stay_apart(tmp_path):
    photos = {f"{number}.png": Image.new("L", (640, 640), 220) for number in range(2)}
    for photo, body in zip(photos.values(), [(203, 209, 217, 212), (209, 203, 212, 217)], strict=True):
        photo.paste(0, (0, 0, 90, 300))
        photo.paste(40, body)
    samples = inspect(table_of(tmp_path, photos))
    assert len(near_copies(fingerprints_of(samples).thumbnails)) == 1
    assert samples.rows["group"].is_unique


def test_copies_overrule_wrong_specimen_ids(tmp_path):
    photos = {"a.jpg": insect(0), "b.jpg": insect(0).rotate(180), "c.jpg": insect(1), "d.jpg": insect(2)}
    table = table_of(tmp_path, photos, specimen=list("1223"))
    assert inspect(table).rows["group"].tolist() == list("1113")
    assert inspect(table, group_by="image").rows["group"].tolist() == ["a.jpg", "a.jpg", "c.jpg", "d.jpg"]


def test_only_changed_files_are_read_again(tmp_path, monkeypatch):
    table = table_of(tmp_path, {"a.jpg": insect(0), "b.jpg": insect(1)})
    inspect(table)
    read, read_shot = [], fingerprints.read_shot
    monkeypatch.setattr(fingerprints, "read_shot", lambda path, **how: read.append(path.name) or read_shot(path, **how))
    (tmp_path / "b.jpg").write_text("no longer a photo")
    with pytest.raises(InputError, match=r"table.csv, row 3: .*b.jpg"):
        inspect(table)
    assert read == ["b.jpg"]


def test_check_lists_every_fault(tmp_path):
    photos = {f"{seed}.jpg": insect(seed) for seed in range(24)} | {"copy.jpg": insect(0).rotate(180)}
    species = ["Culex"] * 12 + ["Aedes"] * 13
    table = table_of(
        tmp_path,
        photos,
        specimen=[0, 0, *range(2, 25)],
        species=species,
        sex=["Male"] + ["Female"] * 24,
        abdomen="Unfed",
        phone=[f"phone {name[0]}" for name in species],
        tray=[seed % 2 for seed in range(25)],
    )
    (tmp_path / "3.jpg").write_text("broken")
    (tmp_path / "4.jpg").unlink()
    tasks = {"species": {}, "sex": {}, "abdomen": {"not_applicable": {"sex": "Male"}}}
    audit = check_data(table, DataSettings(tasks=tasks))
    problems = "\n".join(audit.problems)
    for fault in (
        "row 5: Cannot read",
        "row 6: Cannot read",
        "abdomen does not apply to Male",
        "sex differs within 1 specimen",
        "species differs between copies: 0.jpg = copy.jpg",
        "Copies lie in different groups",
        "species is confounded with the column 'phone'",
    ):
        assert fault in problems
    assert "'tray'" not in problems
    assert "25 photos of 24 specimens in 23 groups" in audit.render()


def test_clean_data_has_no_problems_but_too_few_groups_is_one(tmp_path):
    table = table_of(tmp_path, {f"{seed}.jpg": insect(seed) for seed in range(10)}, species=list("ab") * 5)
    assert check_data(table, DataSettings()).render().endswith("No problems found.")
    assert check_data(table, DataSettings(), folds=11).problems == ["Too few groups for 11 folds: 10."]


def test_ids_are_no_confound_but_a_measurement_can_be():
    rng, units = np.random.default_rng(0), pd.Series(np.repeat(np.arange(60), 3))
    labels = pd.Series(rng.choice(["a", "b"], 60).repeat(3))
    assert confound("S" + units.astype(str), labels, units) is None
    assert confound(pd.Series(rng.normal(size=180)).astype(str), labels, units) is None
    assert confound((rng.normal(size=180) + 5 * (labels == "a")).astype(str), labels, units).score > 0.85


def test_crops_and_free_rotations_join_their_original(tmp_path):
    photos = {f"{seed}.jpg": scene(seed) for seed in range(8)}
    photos["crop.jpg"] = scene(0).crop((60, 20, 280, 200))
    photos["turned.jpg"] = scene(1).rotate(37, Image.Resampling.BILINEAR, expand=True)
    padded = scene(2).rotate(200, Image.Resampling.BILINEAR, fillcolor="white")
    photos["all.jpg"] = ImageOps.mirror(padded.crop((20, 20, 300, 230)).resize((256, 256))).point(lambda x: x * 1.2)
    assert inspect(table_of(tmp_path, photos)).rows["group"].tolist() == [f"{n}.jpg" for n in (*range(8), 0, 1, 2)]


def test_a_patterned_tray_joins_no_insects(tmp_path):
    tray = scene(0).point(lambda level: 130 + level // 2)
    photos = {f"{seed}.jpg": insect(seed, tray) for seed in range(8)}
    photos["turned.jpg"] = insect(5, tray).rotate(20, Image.Resampling.BILINEAR)
    assert inspect(table_of(tmp_path, photos)).rows["group"].tolist() == [f"{n}.jpg" for n in (*range(8), 5)]


def test_augmented_exports_are_known_by_their_names(tmp_path):
    first, second = "0" * 32, "1" * 32
    sets = [
        ["a.png", f"a_png.rf.{first}.jpg", f"a_png.rf.{second}.jpg", f"a_png-rf-{first}_jpg.rf.{second}.jpg"],
        [f"b_jpg.rf.{first}.jpg"],
        ["c.jpg", "c_aug_1.jpg", "c_flip_rot90.jpg"],
        ["trap_aug_12.jpg"],
        ["trap_aug_13.jpg"],
    ]
    photos = {name: Image.new("L", (16, 16), 9 * level) for level, name in enumerate(chain(*sets))}
    assert inspect(table_of(tmp_path, photos)).rows["group"].tolist() == [names[0] for names in sets for _ in names]


@pytest.mark.parametrize("damage", ["halved", "not a database", "zeroed entries"])
def test_a_damaged_cache_is_rebuilt(tmp_path, damage):
    table = table_of(tmp_path, {"a.jpg": scene(0), "b.jpg": scene(1), "c.jpg": scene(0).rotate(180)})
    before = inspect(table).rows
    content = (cache := next((tmp_path / "cache/fingerprints").iterdir())).read_bytes()
    if damage == "zeroed entries":
        with closing(sqlite3.connect(cache)) as database, database:
            database.execute("UPDATE entries SET entry = zeroblob(length(entry))")
    else:
        cache.write_bytes(content[: len(content) // 2] if damage == "halved" else b"text" * 999)
    pd.testing.assert_frame_equal(inspect(table).rows, before)
