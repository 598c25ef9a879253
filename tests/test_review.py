"""`review`: what it picks, its page in a browser, and the saved table on its way to `train` and `--verified`."""

# ruff: noqa: F811
import base64
import io
import json
import re
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from browsing import browser, download, stored, tabs, torch_free  # noqa: F401
from PIL import ExifTags, Image
from playwright.sync_api import expect

import mozzie
from mozzie.config.data import DataSettings
from mozzie.reviewing.picking import pick
from mozzie.reviewing.suspects import chances_of_slip, suspects
from mozzie.serving.card import TaskCard
from mozzie.tables.samples import read_samples
from mozzie.tables.whereabouts import checksum_of, find_photos

HOSTILE = '=1+1</script><img src=x onerror="throw 1">'


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    """New photos with boxes, ids and labels, of which `review` may pass on all but the labels."""
    table = mozzie.simulate_photos(tmp_path_factory.mktemp("field"), seed=3, specimens=8, size=96)
    pd.read_csv(table).assign(site="lake").to_csv(table, index=False)
    return table


def open_page(tabs, out):
    page = tabs.new_page()
    page.goto((out / "review.html").as_uri())
    return page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def content_of(out):
    return json.loads(re.search('json">(.*?)</script>', (out / "review.html").read_text(encoding="utf-8"))[1])


def test_only_a_persons_decisions_are_saved_and_train_reads_them(stored, field, tabs, tmp_path):
    from tiny import PLAIN, options, run

    model, old, out = stored / "photo_run/model", stored / "photos/labels.csv", tmp_path / "review"
    assert run("review", model, field, "--out", out, "--budget", 6, "--data", old) == 0
    queue, (species, sex, _) = pd.read_csv(out / "queue.csv"), mozzie.load(model).card.tasks
    guesses = mozzie.load(model).predict(field).set_index("file")["species_guess"]
    assert queue["guess"].tolist() == guesses[queue["file"]].tolist()

    tabs.set_offline(True)
    page = open_page(tabs, out)
    expect(page.get_by_role("button", name="Save table")).to_be_disabled()
    expect(page.locator("#guess")).to_contain_text(queue["guess"][0])
    expect(page.locator("#examples img")).to_have_count(4)
    width = page.locator("#picture").bounding_box()["width"]
    press(page, "z")
    assert page.locator("#picture").bounding_box()["width"] == pytest.approx(2 * width, abs=2)
    male = str(sex.classes.index("Male") + 1)
    press(page, "2", male)  # The page goes on, as a male has no abdomen status.
    press(page, "3", "u", "x", "ArrowRight", "ArrowRight")  # The third photo is only looked at.
    page.once("dialog", lambda dialog: dialog.accept(HOSTILE))
    press(page, "n", "ArrowRight", str(len(species.classes) + 1))
    page.close()

    page = open_page(tabs, out)
    page.get_by_role("button", name="Undo").click()
    page.get_by_role("button", name=HOSTILE).click()
    saved = download(page, "Save table", tmp_path / "downloads")
    table = pd.read_csv(saved, keep_default_na=False)
    assert table["species"].tolist() == [species.classes[1], "unknown", f"'{HOSTILE}", f"'{HOSTILE}"]
    assert table[["sex", "abdomen"]].agg("".join, axis=1).tolist() == ["Male", "", "", ""]

    given = read_samples(field, DataSettings()).rows.set_index("file").loc[queue["file"][[0, 1, 3, 4]]]
    kept = ["path", "specimen", "site", "cx", "cy", "w", "h"]
    pd.testing.assert_frame_equal(read_samples(saved, DataSettings()).rows[kept], given[kept].reset_index(drop=True))
    assert run("train", "vectorbrain", old, saved, "--out", tmp_path / "again", *options(PLAIN, max_folds=1)) == 0
    assert set(mozzie.load(tmp_path / "again").card.tasks[0].classes) == {*species.classes, HOSTILE}
    assert run("review", tmp_path / "again", "--out", tmp_path / "suspects") == 0


def test_only_a_random_sample_verifies_counts(stored, field, tabs, tmp_path):
    model, tables = stored / "photo_run", {}
    for random in False, True:
        mozzie.review(model, field, tmp_path / "review", budget=8, random=random)
        page = open_page(tabs, tmp_path / "review")
        expect(page.get_by_role("status")).to_have_text("0 of 8 done")
        expect(page.locator("#guess")).to_be_visible(visible=not random)
        press(page, *"111" * 8)
        tables[random] = download(page, "Save table", tmp_path / "downloads")
    counts = tmp_path / "counts.csv"
    with pytest.raises(mozzie.InputError, match="random"):
        mozzie.predict(model, [field], tmp_path / "a.csv", counts=counts, verified=tables[False])
    mozzie.predict(model, [field], tmp_path / "a.csv", counts=counts, verified=tables[True])
    likeliest = pd.read_csv(counts).sort_values("estimate").dropna(subset="estimate").iloc[-1]
    assert likeliest["species"] == mozzie.load(model).card.tasks[0].classes[0]


def test_a_browser_that_stores_nothing_says_so(stored, field, tabs, tmp_path):
    mozzie.review(stored / "photo_run", field, tmp_path, budget=1)
    tabs.add_init_script("Storage.prototype.setItem = () => { throw new Error() }")
    page = open_page(tabs, tmp_path)
    expect(page.get_by_role("alert")).to_contain_text("save the table before")
    press(page, "1", "1")
    assert pd.read_csv(download(page, "Save table", tmp_path))[["species", "sex"]].notna().all(axis=None)


def test_the_page_holds_no_exif_and_no_path_and_needs_no_training_library(stored, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Artist], exif[ExifTags.Base.Orientation] = "Nobody Special", 6
    for site in "lake", "town":
        (folder := tmp_path / "private" / site).mkdir(parents=True)
        Image.new("RGB", (80, 40), "tan" if site == "lake" else "grey").save(folder / "1.jpg", exif=exif)
    (folder / "damaged.jpg").write_bytes(b"no photo")
    call = "review", stored / "photo_run", folder.parent, "--random", "--data", stored / "photos", "--out", tmp_path
    subprocess.run(torch_free(*call), check=True)
    assert "private" not in (tmp_path / "review.html").read_text(encoding="utf-8")
    photos = content_of(tmp_path)["photos"]
    assert {photo["row"]["image"] for photo in photos} == {"lake/1.jpg", "town/1.jpg"}
    picture = Image.open(io.BytesIO(base64.b64decode(photos[0]["picture"].partition(",")[2])))
    assert not picture.getexif()
    assert picture.height > picture.width


def test_a_saved_table_finds_its_own_photo_wherever_it_lies(stored, field, tmp_path, monkeypatch):
    shutil.copytree(field.parent, tmp_path / "project/field")
    (file,) = mozzie.review(
        stored / "photo_run", tmp_path / "project/field/labels.csv", tmp_path / "project/review", budget=1
    )["file"]
    row = content_of(tmp_path / "project/review")["photos"][0]["row"]
    assert row["checksum"] == checksum_of(field.parent / file)

    def found_from(folder):
        return find_photos([row["image"]], [row["checksum"]], tmp_path / folder)[0]

    (tmp_path / "downloads").mkdir()
    Image.new("RGB", (8, 8)).save(tmp_path / "downloads" / row["image"])
    assert found_from("downloads") == str(tmp_path / "project/field" / file)
    monkeypatch.setenv("MOZZIE_CACHE", str(tmp_path / "another machine"))
    (tmp_path / "project").rename(tmp_path / "moved")
    assert found_from("downloads") is None
    assert found_from("moved/review") == found_from("moved") == str(tmp_path / "moved/field" / file)


def test_a_runs_wrong_labels_come_first_until_they_are_corrected(stored, tabs, tmp_path):
    shutil.copytree(stored / "photos", tmp_path / "photos")
    run, table = shutil.copytree(stored / "photo_run", tmp_path / "run"), tmp_path / "photos/labels.csv"
    rows = pd.read_csv(run / "predictions.csv").query("variant == 'full' and level == 'image'").dropna(subset="label")
    chances = [name for name in rows if name.startswith("p_")]
    rows = rows.assign(predicted=rows["label"], **dict.fromkeys(chances, 0.9))
    hard, wrong = rows.query("task == 'species'").drop_duplicates("unit").index[:2]
    rows.loc[hard, chances], rows.loc[wrong, chances] = 0.3, 0.01
    rows.loc[[hard, wrong], "predicted"] = rows["label"][[wrong, hard]].to_numpy() + " other"
    pd.concat([rows, rows.assign(variant="majority", predicted="x")]).to_csv(run / "predictions.csv", index=False)

    with pytest.raises(mozzie.InputError, match="--data"):  # Format 1 does not name its data.
        mozzie.review(run, out=tmp_path / "review")
    queue = mozzie.review(run, out=tmp_path / "review", data=table)
    assert queue["file"].tolist() == rows["file"][[wrong, hard]].tolist()
    assert f"labelled {rows['label'][wrong]}, which gets 1%" in queue["reason"][0]

    page = open_page(tabs, tmp_path / "review")
    page.once("dialog", lambda dialog: dialog.accept("Toxorhynchites"))
    press(page, "n")
    saved = download(page, "Save table", tmp_path / "downloads")
    before, after = (read_samples(data, DataSettings()).rows for data in ([table], [table, saved]))
    assert after.loc[after["species"] != before["species"], "species"].tolist() == ["Toxorhynchites"]
    assert after["sex"].tolist() == before["sex"].tolist()


@pytest.mark.parametrize(
    ("model", "inputs", "more", "cause"),
    [
        ("video_run", ["videos"], {}, "for photos"),
        ("photo_run/model", [], {}, "no finished run"),
        ("photo_run", ["nowhere"], {}, "no file or folder"),
        ("photo_run", ["photos"], {"budget": 0}, "from 1 to 500"),
        ("photo_run", [], {"random": True}, "new photos"),
        ("photo_run", ["mine.yaml"], {}, "1 unreadable"),
        ("photo_run", ["photos"], {}, "34 seen in training"),
    ],
)
def test_faults_in_the_call(stored, tmp_path, model, inputs, more, cause):
    with pytest.raises(mozzie.InputError, match=cause):
        mozzie.review(stored / model, [stored / each for each in inputs], tmp_path, **more)


def test_a_users_own_queue_is_not_replaced(stored, field, tmp_path):
    (tmp_path / "queue.csv").write_text("mine")
    with pytest.raises(mozzie.InputError, match="would be lost"):
        mozzie.review(stored / "photo_run", field, tmp_path)


def clusters(*sizes):
    rng, kinds = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    return kinds, np.eye(16)[kinds] + 0.03 * rng.normal(size=(len(kinds), 16))


def test_picks_are_doubtful_or_unfamiliar_and_unlike_each_other():
    # Sure; three kinds of doubtful; sure but unfamiliar; and one doubtful oddity.
    kinds, points = clusters(30, 60, 20, 20, 30, 1)
    first = np.array([0.999, 0.5, 0.6, 0.3, 0.999, 0.5])[kinds]
    chances, names = [np.c_[first, 1 - first]], list(map(str, range(len(kinds))))
    picks, _ = pick(points, chances, np.where(kinds == 4, 3, 0.5), names, 4)
    assert sorted(kinds[picks]) == [1, 2, 3, 4]


def test_each_specimen_is_picked_once_before_any_twice():
    kinds, points = clusters(5, 5, 5)
    specimens = np.array(["a"] * 13 + ["b", "c"])
    picks, _ = pick(points, [np.full((15, 2), 0.5)], 0 * kinds, specimens, 99)
    assert sorted(specimens[picks[:3]]) == ["a", "b", "c"]
    assert sorted(picks) == list(range(15))


def test_a_cleanly_labelled_task_does_not_crowd_out_one_with_slips():
    clean, slipped = np.array([0.1] + [0.95] * 99), np.array([0.1] + [0.001] * 9 + [0.95] * 90)
    assert chances_of_slip(clean, 2)[0] < 0.1 < 0.4 < chances_of_slip(slipped, 2)[0]


def test_a_wrong_label_is_found_where_the_photos_other_insect_has_none(tmp_path):
    Image.new("RGB", (40, 30)).save(tmp_path / "1.jpg")
    (tmp_path / "labels.csv").write_text("image,species,cx,cy,w,h\n1.jpg,,0.2,0.5,0.2,0.2\n1.jpg,Aedes,0.7,0.5,0.2,0.2")
    samples = read_samples(tmp_path / "labels.csv", DataSettings(tasks={"species": {}}), labelled=False)
    scored = samples.rows[["file", "unit"]][1:].assign(task="species", label="Aedes", predicted="Culex")
    run = SimpleNamespace(predictions=lambda: scored.assign(confidence=0.99, chance=0.01))
    (entry,) = suspects(run, samples, [TaskCard(name="species", classes=("Aedes", "Culex"))], 5)
    assert entry.item.box[0] == pytest.approx(0.7)
