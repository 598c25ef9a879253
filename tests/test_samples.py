import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from mozzie.audit.check import check_data
from mozzie.config.data import DataSettings, Task
from mozzie.detection.annotations import read_annotations
from mozzie.errors import InputError
from mozzie.media.photos import read_photo
from mozzie.tables.labels import read_labels
from mozzie.tables.notes import Notes
from mozzie.tables.opening import media_of
from mozzie.tables.rules import apply_rules
from mozzie.tables.samples import read_samples
from mozzie.tables.writing import write_table

TASKS = {
    "species": {"classes": {"Anopheles gambiae": ["An. gambiae"], "Non-Mosquito": []}},
    "sex": {"classes": {"Female": "F", "Male": "M"}, "not_applicable": {"species": "Non-Mosquito"}},
    "abdomen": {"classes": {"Unfed": "UF", "Fully Fed": ["fed", "blood fed"]}, "not_applicable": {"sex": "Male"}},
}
BOX = ["cx", "cy", "w", "h"]


@pytest.fixture
def read(tmp_path):
    """Reads a table given as lines, beside the photos 1.jpg to 8.jpg and the videos 1.mp4 to 8.mp4."""
    for number in range(1, 9):
        Image.new("RGB", (400, 300)).save(tmp_path / f"{number}.jpg")
        (tmp_path / f"{number}.mp4").touch()

    def read(*lines, labelled=True, **settings):
        (path := tmp_path / "table.csv").write_text("\n".join(lines), encoding="utf-8")
        tasks = {} if settings.get("media") == "videos" else TASKS
        return read_samples(path, DataSettings(tasks=tasks, **settings), labelled=labelled)

    return read


def numbered(header, *cells, suffix="jpg"):
    return [header, *(f"{number}.{suffix},{cell}" for number, cell in enumerate(cells, 1))]


def said(samples, pattern):
    return any(re.search(pattern, note) for note in samples.notes)


def test_usual_spellings_are_one_class(read):
    cells = "an.gambiae,f,Blood-Fed", "ANOPHELES  GAMBIAE ,FEMALE,un fed", "Culex pipiens,N/A,fed", "Cx. pipiens,?,uf"
    samples = read(*numbered("File Name,Taxon,Sex**,Abdominal status", *cells, "culex_pipiens,unknown,-"))
    assert samples.rows["species"].tolist() == ["Anopheles gambiae"] * 2 + ["Culex pipiens"] * 3
    assert samples.rows["sex"].tolist() == ["Female", "Female", "", "", ""]
    assert samples.rows["abdomen"].tolist() == ["Fully Fed", "Unfed", "Fully Fed", "Unfed", ""]
    assert samples.classes["abdomen"] == ["Unfed", "Fully Fed"]


def test_different_names_stay_apart_and_a_slip_is_reported(read):
    names = ["DENV+", "DENV-", "1.5", "15", "+", "-", "Anopheles gambie"]
    samples = read(*numbered("image,species", *names))
    assert samples.rows["species"].tolist() == names
    assert said(samples, "'Anopheles gambie'.*Did you mean 'Anopheles gambiae'")
    assert said(samples, "sex is left out")


def test_rules_blank_labels_and_predictions_alike(read):
    samples = read(*numbered("image,species,sex,abdomen", "Culex,M,UF", "non mosquito,F,", "Culex,F,UF"))
    assert samples.rows[["sex", "abdomen"]].to_numpy().tolist() == [["Male", ""], ["", ""], ["Female", "Unfed"]]
    assert said(samples, r"abdomen does not apply to Male.*row 2")
    assert apply_rules({"sex": "male", "abdomen": "Unfed"}, {"abdomen": {"sex": ["Male"]}}) == {
        "sex": "male",
        "abdomen": "",
    }


def test_ids_stay_text_and_blanks_join_nothing(read):
    ids = ["007", "7", "ab", "AB ", "", "", "N/A", "N/A"]
    samples = read(*numbered("image,Specimen ID,species,collector", *(f"{id},Culex,Ann" for id in ids)))
    assert samples.rows["group"].tolist() == ["007", "7", "ab", "ab", "5.jpg", "6.jpg", "7.jpg", "8.jpg"]
    assert samples.marks == ()
    assert "Ann" not in samples.rows.to_csv()
    assert read(*numbered("image,species,source", "Culex,simulated")).marks == ("no specimen ids", "simulated")


def test_any_columns_group_but_a_specimen_stays_whole(read):
    lines = numbered("image,specimen,species,Site,year", "a,x,N,1", "a,x,S,1", "b,x,S,1", "c,x,S,2", "c,x,,2")
    samples = read(*lines, group_by="site, year", slice_by="year")
    assert samples.rows["group"].tolist() == ["N/1", "N/1", "N/1", "S/2", "S/2"]
    assert samples.rows["year"].tolist() == list("11122")
    assert read(*lines, group_by="image").rows["group"].is_unique
    with pytest.raises(InputError, match="Did you mean 'Site'"):
        read(*lines, group_by="Sitte")


@pytest.mark.parametrize(
    ("cohorts", "group_by", "groups", "marks"),
    [
        ("abcd", (), 4, ()),
        ("aabb", (), 2, ()),
        ("abab", (), 8, ("confounded with cohort",)),
        ("abab", "cohort", 8, ("confounded with cohort",)),
        ("abcd", "video", 8, ("split by video",)),
        ("aaaa", (), 8, ("split by video",)),
    ],
)
def test_videos_are_grouped_by_cohort_where_that_is_possible(read, cohorts, group_by, groups, marks):
    cells = [f"{label},{cohort}" for label, cohort in zip("xy" * 4, cohorts * 2, strict=True)]
    samples = read(*numbered("video,label,cage", *cells, suffix="mp4"), media="videos", group_by=group_by)
    assert (samples.rows["group"].nunique(), samples.marks) == (groups, marks)


def test_vectorcam_predictions_are_no_labels(read):
    header = "image,SessionID,SpecimenID,Species,MorphSpecies,Sex,BboxTopLeftX,BboxTopLeftY,BboxWidth,BboxHeight"
    lines = numbered(header, "1,A,Aedes,Culex,Male,0.1,0.2,0.4,0.2", "2,A,Aedes,N/A,Male,N/A,N/A,N/A,N/A")
    samples = read(*lines)
    assert samples.classes == {"species": ["Culex"]}
    assert samples.rows["unit"].tolist() == ["1/A", "2/A"]
    np.testing.assert_allclose(samples.rows[BOX], [[0.3, 0.3, 0.4, 0.2], [np.nan] * 4])
    assert read(*lines, columns={"species": "Species"}).classes == {"species": ["Aedes"]}
    with pytest.raises(InputError, match="phone's prediction"):
        read(*numbered("image,SessionID,SpecimenID,Species", "1,A,Aedes"))


def test_mapping_joins_columns_and_footnotes_are_left_out(read):
    lines = "Code,Genus*,Species**ææ", "1,Culex,pipiens", "2,Aedes,NA", ",,", "NA = not available,,", "Total,2,"
    samples = read(*lines, columns={"image": "Code", "species": ["Genus", "Species"]})
    assert samples.rows["species"].tolist() == ["Culex pipiens", "Aedes"]
    assert said(samples, "2 rows with no file: 5, 6")


@pytest.mark.parametrize(
    "lines",
    [
        ("image;species;cx;cy;w;h", "1.jpg;x;0,5;0,25;0,2;0,1"),
        ("image,species,x_center,y_center,width,height", "1.jpg,x,200,75,80,30"),
        ("image,species,xmin,ymin,xmax,ymax,width,height", "1.jpg,x,160,60,240,90,400,300"),
        ("image,species,x1,y1,x2,y2,img_w,img_h", "1.jpg,x,1600,600,2400,900,4000,3000"),
        ("image,species,left,top,w,h", "1.jpg,x,40%,20%,20%,10%"),
    ],
)
def test_boxes_in_every_form_agree(read, lines):
    np.testing.assert_allclose(read(*lines).rows[BOX], [[0.5, 0.25, 0.2, 0.1]])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_follow_the_orientation(read, tmp_path, orientation):
    stored, exif = Image.new("L", (100, 60)), Image.Exif()
    stored.paste(255, (10, 5, 40, 25))
    exif[0x0112] = orientation
    stored.save(tmp_path / "a.png", exif=exif)
    upright = read_photo(tmp_path / "a.png")
    left, top, right, bottom = Image.fromarray(upright).getbbox()
    expected = np.array([(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]) / (
        upright.shape[1::-1] * 2
    )
    header = "image,species,left,top,right,bottom"
    np.testing.assert_allclose(read(header, "a.png,x,10,5,40,25", boxes_on="stored").rows[BOX], [expected])
    np.testing.assert_allclose(read(header, f"a.png,x,{left},{top},{right},{bottom}").rows[BOX], [expected])


def test_paths_from_another_computer_are_found(read, tmp_path):
    (folder := tmp_path / "Café").mkdir()
    for name in "abcd":
        (folder / f"{name}.JPG").touch()
    written = ["Café\\a.JPG", "C:\\Users\\ann\\café\\b.jpg", "Cafe\u0301/c.JPG", "d"]
    samples = read("image,species", *(f"{file},x" for file in written))
    assert samples.rows["path"].tolist() == [str(folder.resolve() / f"{name}.JPG") for name in "abcd"]
    assert samples.rows["file"].tolist() == written
    with pytest.raises(InputError, match="row 2: the file 'other/a"):
        read("image,species", "other/a.JPG,x")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["image,species", "1.jpg,x", "gone.jpg,x"], "row 3: the file 'gone.jpg'"),
        (["image,species", "1.jpg,x", "./1.jpg,y"], "row 3: .* row 2 too"),
        (["imagen,species", "1.jpg,x"], "no column 'image'. Did you mean 'imagen'"),
        (["photo,file,species", "1.jpg,2.jpg,x"], "'photo' and 'file'"),
        (["image,species,Species", "1.jpg,x,y"], "'species' and 'Species'"),
        (["video,label", "1.mp4,x"], "lists videos"),
        (["image,site", "1.jpg,x"], "no column 'species'"),
        (["image,species,x,y,w,h", "1.jpg,x,9,9,5,5"], "centre or its corner"),
        (["image,species,cx,cy,w", "1.jpg,x,9,9,5"], "no column 'h'"),
        (["image,species,cx,cy,w,h", "1.jpg,x,.5,.5,,.1"], "row 2: the box lacks"),
        (["image,species,cx,cy,w,h", "1.jpg,x,.5,.5,big,.1"], "row 2: 'big' under 'w'"),
        (["image,species,cx,cy,w,h", "1.jpg,x,900,9,5,5"], "row 2: .* outside the photo"),
        (["image,species,left,top,w,h", '1.jpg,x,"1,301",9,50,50'], "row 2: .* thousands"),
        (numbered("image,species,cx,cy,w,h", *["x,50,50,20,20"] * 5), "percentages"),
    ],
)
def test_what_is_unclear_is_refused(read, lines, cause):
    with pytest.raises(InputError, match=f"table.csv.*{cause}"):
        read(*lines)


def test_repeated_and_missing_files(read):
    assert len(read("image,species", "1.jpg,x", "1.jpg,X").rows) == 1
    assert read("image", "1.jpg", "1.jpg", "gone.jpg", labelled=False).rows["row"].tolist() == [2, 3, 4]


def test_videos_without_cohorts_are_marked(read):
    assert read(*numbered("video,label", *"xyxy", suffix="mp4"), media="videos").marks == ("no cohorts",)


@pytest.mark.parametrize(("media", "suffix"), [("photos", "jpg"), ("videos", "mp4")])
@pytest.mark.parametrize(
    ("subfolders", "group_by", "groups"), [("abcdef", (), 6), ("abcdef", "file", 12), ("mmmfff", (), 12)]
)
def test_subfolders_of_a_class_are_groups(tmp_path, media, suffix, subfolders, group_by, groups):
    for number, (label, subfolder) in enumerate(zip("xy" * 6, subfolders * 2, strict=True)):
        (tmp_path / label / subfolder).mkdir(parents=True, exist_ok=True)
        (tmp_path / label / subfolder / f"{number}.{suffix}").touch()
    assert read_samples(tmp_path, DataSettings(media=media, group_by=group_by)).rows["group"].nunique() == groups


def test_class_folders(tmp_path):
    for name in ["An. gambiae/a.JPG", "An. gambiae/.DS_Store", "Culex/day 1/b.png", "Culex/c.cr2", "unknown/d.jpg"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    samples = read_samples(tmp_path, DataSettings(tasks=TASKS))
    assert samples.rows["species"].tolist() == ["Anopheles gambiae", "Culex", ""]
    assert said(samples, r"Left out 1 file.*\.cr2")
    assert media_of(tmp_path) == "photos"
    with pytest.raises(InputError, match="no subfolder per class"):
        read_samples(tmp_path / "unknown", DataSettings())
    (tmp_path / "labels.csv").write_text("file,label\na.mp4,x\n")
    assert media_of(tmp_path) == "videos"


@pytest.mark.parametrize(
    "layout",
    ["train/{}|valid/{}|test/{}", "Training/{}|Testing/{}", "set/seg_train/{}|set/seg_test/{}", "{}/train|{}/val"],
)
def test_split_folders_are_pooled_and_never_classes(tmp_path, layout):
    for folder in (pattern.format(name) for pattern in layout.split("|") for name in ("Aedes", "Culex")):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "1.jpg").touch()
    samples = read_samples(tmp_path, DataSettings())
    assert samples.classes == {"species": ["Aedes", "Culex"]}
    assert samples.rows["group"].nunique() == 2 * len(layout.split("|"))
    assert said(samples, "The given split .* is not used")


def test_a_class_may_be_called_test(tmp_path):
    for name in "control", "test":
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.mp4").touch()
    assert read_samples(tmp_path, DataSettings(media="videos")).classes == {"label": ["control", "test"]}


def test_equal_ids_at_two_sites_are_two_specimens_in_one_group(read):
    cells = "1,Culex,North", "1,Culex,north ", "1,Aedes,South", "2,Aedes,South", "2,Aedes,"
    rows = read(*numbered("image,specimen,species,Collection site", *cells)).rows
    assert rows["site"].tolist() == ["North", "North", "South", "South", ""]
    assert rows["unit"].tolist() == ["North/1", "North/1", "South/1", "2", "2"]
    assert rows["group"].tolist() == list("11122")


def test_a_photo_with_several_boxes_is_one_group(read):
    lines = "1.jpg,a,x,.2,.2,.1,.1", "1.jpg,b,y,.6,.6,.1,.1", "2.jpg,c,x,.2,.2,.1,.1", "2.jpg,c,y,.6,.6,.1,.1"
    rows = read("image,specimen,species,cx,cy,w,h", *lines).rows
    assert rows["unit"].tolist() == ["a", "b", "2.jpg#1", "2.jpg#2"]
    assert rows["group"].tolist() == list("aacc")
    for clash in "1.jpg,a,y,.2,.2,.1,.1", "1.jpg,a,y,,,,":
        with pytest.raises(InputError, match=r"row 3: .* row 2 too"):
            read("image,specimen,species,cx,cy,w,h", lines[0], clash)


@pytest.mark.parametrize(
    "lines",
    [
        ("file,species,species_confidence,status,cx,cy,w,h", "1.jpg,Culex,0.9,ok,.5,.5,.2,.2"),
        ("file,species,species_guess,species_confidence,cx,cy,w,h", "1.jpg,Culex,Culex,0.9,.5,.5,.2,.2"),
    ],
)
def test_a_models_answers_are_no_labels(read, tmp_path, lines):
    with pytest.raises(InputError, match=r"a model's guesses.*--set columns.species=species"):
        read(*lines)
    with pytest.raises(InputError, match="boxes are a model's guesses"):
        read_annotations(tmp_path / "table.csv", DataSettings())
    assert "a model's guesses" in check_data(tmp_path / "table.csv", DataSettings()).problems[0]
    assert read(*lines, labelled=False).classes == {}
    assert read(*lines, columns={"species": "species"}).classes == {"species": ["Culex"]}
    assert read("image,species,species confidence,status", "1.jpg,Culex,high,pinned").classes == {"species": ["Culex"]}


def test_the_paths_of_a_models_answers_read_back(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "+ve").mkdir()
    (tmp_path / "+ve/1.jpg").touch()
    answers = pd.DataFrame({"file": ["+ve/1.jpg"], "sex": "F", "sex_confidence": 0.9, "status": "ok"})
    write_table(answers, tmp_path / "out/answers.csv")
    rows = read_samples(tmp_path / "out/answers.csv", DataSettings(), labelled=False).rows
    assert rows["path"].tolist() == [str(tmp_path.resolve() / "+ve/1.jpg")]


@pytest.mark.parametrize("name", ["status", "count", "estimate", "species_guess", "site"])
def test_a_task_cannot_take_the_name_of_an_output_column(tmp_path, name):
    (tmp_path / "1.jpg").touch()
    (tmp_path / "labels.csv").write_text(f"image,species,{name}\n1.jpg,Culex,fed")
    with pytest.raises(InputError, match=f"cannot be called '{name}'.*columns.my_{name}={name}"):
        read_samples(tmp_path, DataSettings(tasks={"species": {}, name: {}}))
    renamed = DataSettings(tasks={f"my_{name}": {}}, columns={f"my_{name}": name})
    assert read_samples(tmp_path, renamed).classes == {f"my_{name}": ["fed"]}


def test_vectorcams_visual_labels_fill_the_gaps(read):
    header = "ThumbnailImageS3Key,ThumbnailSpecies,MorphSpecies,VisualSpecies,VisualSex"
    cells = "Aedes,An. gambiae,Anopheles gambiae,F", "Aedes,N/A,Culex,M", "Aedes,Mansonia,Culex,F", "Aedes,,,"
    samples = read(*numbered(header, *cells))
    assert samples.rows["species"].tolist() == ["Anopheles gambiae", "Culex", "Mansonia", ""]
    assert samples.rows["sex"].tolist() == ["Female", "Male", "Female", ""]
    assert said(samples, "MorphSpecies and VisualSpecies disagree in 1 row, .*: 4")


def test_a_spreadsheets_decimal_zero_is_dropped_and_a_thousand_is_not():
    cells = pd.Series(["1", "1", "1.0", "1,00", "1,000", "10", "10.000"], dtype="str")
    labels = read_labels("dose", cells, cells == "", Task(), Notes())
    assert labels.tolist() == ["1", "1", "1", "1", "1,000", "10", "10.000"]
