import shutil

import numpy as np
import pytest
from PIL import Image

from mozzie.audit.check import check_data
from mozzie.config.data import DataSettings
from mozzie.errors import InputError
from mozzie.tables.samples import PICKED, read_samples
from mozzie.tables.whereabouts import checksum_of, note_photos


@pytest.fixture
def write(tmp_path):
    """Writes a table into one of the folders old and new, each with its own photos 1.png to 4.png."""
    for shade, folder in enumerate(["old", "new"]):
        (tmp_path / folder).mkdir()
        for number in range(1, 5):
            Image.new("L", (8, 8), 100 * shade + number).save(tmp_path / folder / f"{number}.png")

    def write(folder, *lines, name="labels.csv"):
        (tmp_path / folder / name).write_text("\n".join(lines), encoding="utf-8")
        return tmp_path / folder / name

    return write


def read(*tables, **settings):
    return read_samples(tables, DataSettings(**settings))


def test_equal_ids_stay_together_and_keep_their_labels(write):
    old = write("old", "image,specimen,species,site", "1.png,a,Culex pipiens,north", "2.png,b,Aedes,south")
    new = write("new", "Photo,Specimen ID,Taxon,sex", "1.png,A,Mansonia,F", "2.png,c,Cx. pipiens,M")
    samples = read(old, new)
    rows = samples.rows
    assert rows["group"].tolist() == ["a", "b", "a", "c"]
    assert rows["unit"].is_unique
    assert rows["species"].tolist() == ["Culex pipiens", "Aedes", "Mansonia", "Culex pipiens"]
    assert samples.classes == {"species": ["Aedes", "Culex pipiens", "Mansonia"], "sex": ["F", "M"]}
    assert rows["file"].tolist() == ["1.png", "2.png", "table 2/1.png", "table 2/2.png"]
    assert rows["table"].tolist() == [1, 1, 2, 2]
    assert rows["site"].tolist() == ["north", "south", "table 2", "table 2"]
    assert samples.place(3) == f"{new}, row 3: "
    assert "4 photos of 4 specimens in 3 groups" in check_data([old, new], DataSettings()).summary


def test_a_later_label_wins_and_a_blank_erases_nothing(write, tmp_path):
    old = write("old", "image,specimen,species,sex,site", *(f"{n}.png,s{n},Culex,F,north" for n in (1, 2, 3)))
    shutil.copy(tmp_path / "old/2.png", tmp_path / "new/renamed.png")
    new = write("new", "image,species,sex", "../old/1.png,Aedes,", "renamed.png,unknown,M", "4.png,Aedes,F")
    samples = read(old, new)
    assert samples.rows[["file", "species", "sex", "site"]].to_numpy().tolist() == [
        ["1.png", "Aedes", "F", "north"],
        ["2.png", "Culex", "M", "north"],
        ["3.png", "Culex", "F", "north"],
        ["4.png", "Aedes", "F", "table 2"],
    ]
    assert "species: a later table changes 1 label: 1.png from Culex to Aedes." in samples.notes
    assert read(new, old).rows["species"].tolist() == ["Culex", "Culex", "Aedes", "Culex"]


def test_a_correction_brings_its_rules_and_may_be_all_blank(write):
    old = write("old", "image,sex,abdomen", "1.png,F,fed", "2.png,F,fed")
    tasks = {"sex": {}, "abdomen": {"not_applicable": {"sex": "M"}}}
    assert read(old, write("old", "image,sex", "1.png,M", name="b.csv"), tasks=tasks).rows["abdomen"].tolist() == [
        "",
        "fed",
    ]
    assert read(old, write("new", "image,sex", "1.png,unknown"), tasks=tasks).rows["sex"].tolist() == ["F", "F", ""]


def test_a_correction_finds_its_box(write):
    header = "image,species,cx,cy,w,h"
    old = write("old", header, "1.png,Culex,.2,.2,.2,.2", "1.png,Culex,.7,.7,.2,.2")
    new = write("old", header, "1.png,Aedes,.71,.7,.2,.2", "1.png,Mansonia,.2,.8,.2,.2", name="b.csv")
    rows = read(old, new).rows
    assert rows["species"].tolist() == ["Culex", "Aedes", "Mansonia"]
    np.testing.assert_allclose(rows["cx"], [0.2, 0.71, 0.2])
    assert rows["unit"].is_unique
    assert rows["group"].nunique() == 1
    with pytest.raises(InputError, match=r"c.csv, row 2: .*several boxes"):
        read(old, write("old", "image,species", "1.png,Aedes", name="c.csv"))


def test_no_name_is_absolute_and_settings_may_fit_one_table_only(write, tmp_path):
    old = write("old", "Code,species,trap", f"{tmp_path}/old/1.png,Culex,t", f"{tmp_path}/old/2.png,Culex,t")
    new = write("new", "image,species", f"{tmp_path}/new/1.png,Aedes")
    rows = read(old, new, columns={"image": "Code"}, group_by="trap").rows
    assert rows[["file", "group"]].to_numpy().tolist() == [["1.png", "t"], ["2.png", "t"], ["table 2/1.png"] * 2]
    with pytest.raises(InputError, match="no column 'Cod'"):
        read(old, new, columns={"image": "Cod"})


def test_tables_of_one_cohort_each_are_split_by_cohort(write, tmp_path):
    tables = []
    for cage, label in enumerate("xxyy"):
        for name in "ab":
            (tmp_path / f"old/{cage}{name}.mp4").write_text(f"{cage}{name}")
        lines = (f"{cage}{name}.mp4,{label},{cage}" for name in "ab")
        tables.append(write("old", "video,label,cage", *lines, name=f"{cage}.csv"))
    assert read(*tables, media="videos").rows["group"].tolist() == list("00112233")


def test_a_reviews_table_finds_its_photos_by_content(write, tmp_path):
    photo = tmp_path / "old/1.png"
    saved = write("new", "image,species,checksum,selection", f"1.png,Aedes,{checksum_of(photo)},picked")
    with pytest.raises(InputError, match=r"row 2: the reviewed photo '1\.png' is not found"):
        read(saved)
    note_photos({checksum_of(photo): photo}, tmp_path / "new")
    assert read(saved).rows["path"].tolist() == [str(photo.resolve())]
    assert PICKED in read(saved).marks
    assert PICKED not in read(write("old", "image,species", "2.png,Culex"), saved).marks
