import json

import numpy as np
import pytest
from PIL import Image
from scenes import scene, table_of, tray_with_insect

from mozzie.audit.copies import inspect_files
from mozzie.audit.fingerprints import fingerprints_of
from mozzie.config.data import DataSettings
from mozzie.errors import InputError
from mozzie.files import digest, file_digest
from mozzie.serving.seen import overlap, seen_by, seen_digests, write_seen
from mozzie.tables.samples import read_samples


def samples_of(folder, photos, **columns):
    return inspect_files(read_samples(table_of(folder, photos, **columns), DataSettings()))


@pytest.fixture
def trained(tmp_path):
    samples = samples_of(tmp_path / "old", {f"{n}.png": scene(n) for n in range(3)}, specimen=["a", "b", ""])
    write_seen(samples, tmp_path / "model")
    return samples


@pytest.fixture
def later(tmp_path):
    photos = {
        "same.png": scene(0),
        "copy.jpg": scene(1).resize((150, 110)).transpose(Image.Transpose.TRANSPOSE),
        "by id.png": scene(10),
        "beside a copy.png": scene(11),
        "new.png": scene(12),
        "2.png": scene(13),
    }
    return samples_of(tmp_path / "new", photos, specimen=["x", "y", "A", "y", "z", ""])


def assert_finds_the_old(found):
    assert found.files.tolist() == [True, True, False, False, False, False]
    assert found.related.tolist() == [False, False, True, True, False, False]


def test_files_copies_and_specimens_are_known_again(tmp_path, trained, later):
    assert_finds_the_old(seen_by(tmp_path / "model", later))
    assert_finds_the_old(overlap(trained, later))
    assert file_digest(tmp_path / "new/same.png") in seen_digests(tmp_path / "model")


def test_a_model_remembers_what_its_parents_saw(tmp_path, trained, later):
    own = samples_of(tmp_path / "own", {"o.png": scene(20)})
    write_seen(own, tmp_path / "child", [tmp_path / "model"])
    write_seen(own, tmp_path / "grandchild", [tmp_path / "child"])
    assert_finds_the_old(seen_by(tmp_path / "grandchild", later))
    assert seen_by(tmp_path / "grandchild", own).files.all()


def test_thumbnails_of_format_1_are_read_and_not_passed_on(tmp_path, trained, later):
    old = fingerprints_of(trained)
    np.savez_compressed(tmp_path / "model/seen_files.npz", digests=old.digests, thumbnails=old.thumbnails)
    (tmp_path / "model/seen_ids.json").write_text(json.dumps([digest(name)[:16] for name in "ab"]))
    assert_finds_the_old(seen_by(tmp_path / "model", later))
    write_seen(later, tmp_path / "child", [tmp_path / "model"])
    assert sorted(np.load(tmp_path / "child/seen_files.npz")) == ["digests", "signatures", "version"]


def test_what_is_stored_cannot_tell_a_picture_from_its_mirrored_negative(tmp_path):
    levels = np.asarray(scene(0).convert("L"))
    stored = []
    for name, picture in ("a", levels), ("b", 255 - levels[::-1]):
        write_seen(samples_of(tmp_path / name, {"1.png": Image.fromarray(picture)}), tmp_path / name)
        stored.append(np.load(tmp_path / name / "seen_files.npz")["signatures"])
    assert stored[0].shape == (1, 32)
    np.testing.assert_allclose(*stored, atol=0.01 * np.abs(stored[0]).max())


def test_another_insect_on_the_same_tray_is_new(tmp_path):
    write_seen(samples_of(tmp_path / "old", {f"{n}.png": tray_with_insect(n) for n in range(12)}), tmp_path / "model")
    photos = {f"{n}.jpg": tray_with_insect(n) for n in range(9, 24)}
    assert seen_by(tmp_path / "model", samples_of(tmp_path / "new", photos)).files.tolist() == [True] * 3 + [False] * 12


def test_other_exports_of_a_seen_photo_are_known(tmp_path):
    first = samples_of(tmp_path / "train", {f"a_jpg.rf.{'0' * 32}.jpg": scene(0)})
    photos = {f"a_jpg.rf.{'1' * 32}.jpg": scene(1), f"b_jpg.rf.{'2' * 32}.jpg": scene(2), "c.jpg": scene(0).rotate(25)}
    second = samples_of(tmp_path / "test", photos)
    write_seen(first, tmp_path / "model")
    assert seen_by(tmp_path / "model", second).related.tolist() == [True, False, False]
    assert overlap(first, second).files.tolist() == [True, False, True]


@pytest.mark.parametrize("name", ["seen_files.npz", "seen_ids.json"])
@pytest.mark.parametrize("share", [None, 0, 0.5])
def test_a_missing_or_damaged_file_is_named(tmp_path, trained, name, share):
    content = (path := tmp_path / "model" / name).read_bytes()
    path.unlink()
    if share is not None:
        path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match=f"{name} is {'missing' if share is None else 'damaged'}"):
        seen_by(tmp_path / "model", trained)
