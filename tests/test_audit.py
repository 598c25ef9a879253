import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scenes import table_of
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
