import csv
import io
import random
import subprocess
import sys
from zipfile import ZipFile

import openpyxl
import pandas as pd
import pytest

from mozzie.audit.check import check
from mozzie.errors import InputError
from mozzie.tables import reading
from mozzie.tables.reading import read_table
from mozzie.tables.splits_file import read_splits
from mozzie.tables.writing import as_text, write_table

CELLS = ["007", "1e5", "NA", "0,5", "a;b", "a|b", 'say "hi"', "two\nlines", "a\tb", "São Tomé", "Œ €", "", "=1+1"]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize("seed", range(100))
def test_any_way_of_saving_gives_the_same_cells(tmp_path, seed):
    rng = random.Random(seed)
    header = rng.sample(["image", "specimen", "notes, other", "Größe"], 4)
    body = [[f"{n}.jpg" if name == "image" else rng.choice(CELLS) for name in header] for n in range(rng.randint(1, 8))]
    lines = [*rng.choice([[], [["Survey; 2024, north"]], [["Title", "", "", ""], []]]), header]
    numbers = []
    for row in body:
        lines += [*rng.choice([[], [], [[]], [[""] * 4], [header]]), [cell + rng.choice(["", " "]) for cell in row]]
        numbers.append(len(lines))
    text = io.StringIO()
    dialect = {"delimiter": rng.choice(",;\t|"), "quoting": rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])}
    csv.writer(text, lineterminator=rng.choice(["\n", "\r\n"]), **dialect).writerows(lines)
    (path := tmp_path / "t.csv").write_bytes(
        text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    )

    table = read_table(path, expected=["image"])
    assert (list(table.columns), table.to_numpy().tolist(), list(table.index)) == (header, body, numbers)


def test_another_code_page_is_mentioned_and_can_be_named(tmp_path):
    (path := tmp_path / "t.csv").write_bytes("image,site\na.jpg,Сочи\n".encode("cp1251"))
    assert "encoding" in read_table(path).attrs["notes"][0]
    assert read_table(path, encoding="cp1251")["site"].tolist() == ["Сочи"]


def test_workbook_cells_are_text_and_merged_cells_fill_down(tmp_path):
    rows = [["Title"], [], ["image", "specimen"], ["a.jpg", "007"], ["b.jpg"], ["c.jpg", 7]]
    book = workbook(path := tmp_path / "t.xlsx", about=[["Read me"]], data=rows)
    book["data"].merge_cells("B4:B5")
    book.save(path)
    assert read_table(path, expected=["image"])["specimen"].to_dict() == {4: "007", 5: "007", 6: "7"}


def test_two_likely_sheets_need_a_choice(tmp_path):
    workbook(path := tmp_path / "t.xlsx", north=[["image"], ["a.jpg"]], south=[["image"], ["b.jpg"]])
    with pytest.raises(InputError, match="north, south"):
        read_table(path, expected=["image"])
    assert read_table(path, sheet="south")["image"].tolist() == ["b.jpg"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,w\na.jpg,1\nb.jpg,0,5\n", "row 3: 3 cells"),
        ('image,w\na.jpg,"1\nb.jpg,2\n', "row 2: a quotation mark"),
        ("\n\n\n\n\n", "empty"),
        ("image\n" + "a.jpg\n" * 11, "limit of 10 rows"),
        ("PK\0\0\0", "no text table"),
    ],
)
def test_broken_tables_are_refused(tmp_path, monkeypatch, text, cause):
    monkeypatch.setattr(reading, "MAX_ROWS", 10)
    (path := tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_table(path, expected=["image"])


def test_only_formulas_are_escaped():
    assert [as_text(cell) for cell in ("=1+1", "@SUM(A1)", "-2+3", " =A1")] == ["'=1+1", "'@SUM(A1)", "'-2+3", "' =A1"]
    assert all(as_text(cell) == cell for cell in ("Culex", "-0.5", "a=b", "007", "+", ""))


def test_written_tables_hold_no_formulas(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", "007", None], "value": [-0.5, 2, float("nan")]})
    write_table(frame, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "'=name,value\n'=1+1,-0.5\n007,2.0\n,\n"
    write_table(frame, tmp_path / "t.xlsx")
    cells = [(cell.value, cell.data_type) for row in openpyxl.load_workbook(tmp_path / "t.xlsx").active for cell in row]
    assert cells[:6] == [("=name", "s"), ("value", "s"), ("=1+1", "s"), (-0.5, "n"), ("007", "s"), (2, "n")]
    assert frame.iloc[0, 0] == "=1+1"


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_escaped_cells_read_back(tmp_path, suffix):
    cells = ["+ve/1.jpg", "-ve", "=1+1", "@home", "'quoted", "'+", "-1", *["'=1", "''+ve"] * (suffix == "csv")]
    write_table(pd.DataFrame({"+name": cells, "n": "1"}), tmp_path / f"t.{suffix}")
    assert read_table(tmp_path / f"t.{suffix}")["+name"].tolist() == cells


@pytest.mark.parametrize(
    "remarks",
    [['"', "", '"'], ['"North pond" east', "", ""], ['5" pot', '"open', ""], ['"\t"', "", ""], ["", '"', 'end"']],
)
def test_quotation_marks_in_a_table_without_quoting_are_text(tmp_path, remarks):
    cells = [[*[*remark.split("\t"), ""][:2], f"{number}.jpg"] for number, remark in enumerate(remarks)]
    (path := tmp_path / "t.csv").write_text("\n".join(map("\t".join, [["locality", "remarks", "file"], *cells])))
    assert read_table(path, expected=["file"]).to_numpy().tolist() == cells


def test_swallowed_rows_are_never_lost_in_silence(tmp_path):
    (path := tmp_path / "t.csv").write_text('file,note\n1.jpg,"\n2.jpg,a,b\n3.jpg,"\n')
    with pytest.raises(InputError, match="row 2: a quotation mark swallows"):
        read_table(path, expected=["file"])


def test_a_splits_file_survives_a_spreadsheet(tmp_path):
    lines = ["Splits", "File;Fold ;ROLE", "'+ve\\A.jpg;10;Train", "+ve/a.jpg;2,0;validation ", ";;", "made in May;;"]
    (path := tmp_path / "splits.csv").write_text("\n".join(lines))
    files = pd.Series(["+ve/a.jpg"])
    assert read_splits(path, files).to_numpy().tolist() == [["+ve/a.jpg", "2", "val"], ["+ve/a.jpg", "10", "train"]]
    path.write_text("\n".join([*lines, "+ve/a.jpg;2;test"]))
    with pytest.raises(InputError, match=r"row 7: .* two roles in fold 2"):
        read_splits(path, files)


CAPPED = """
import resource, sys
from pathlib import Path
from mozzie.config.documents import read_yaml
from mozzie.errors import InputError
from mozzie.tables.reading import read_table
resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for path in map(Path, sys.argv[1:]):
    try:
        print("read", len((read_yaml if path.suffix == ".yaml" else read_table)(path)))
    except InputError as error:
        print(error)
"""


def test_vast_files_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    for cell in "XFD1048576", "Z1048576", "D900":
        book = workbook(tmp_path / f"{cell}.xlsx", data=[["image", "species"], ["a.jpg", "x"]])
        book["data"][cell] = " "
        book["data"]["XFD1000000"].number_format = "0"
        book.save(tmp_path / f"{cell}.xlsx")
    for name, repeat in ("aliases", "[{}]"), ("merges", "{{<<: [{}]}}"):
        levels = [f"a{n + 1}: &a{n + 1} " + repeat.format(", ".join([f"*a{n}"] * 9)) for n in range(12)]
        (tmp_path / f"{name}.yaml").write_text("\n".join(["a0: &a0 {x: y}", *levels]))
    (tmp_path / "values.yaml").write_text(f"a: [{'1,' * 5_000_000}]")
    (tmp_path / "wrapped.yaml").write_text("a: " + "[" * 1_000_000)
    call = [sys.executable, "-c", CAPPED, *sorted(tmp_path.iterdir())]
    lines = subprocess.run(call, capture_output=True, text=True, check=True).stdout.splitlines()
    expected = ["read 1", "column 16,384", "stray cell", "aliases", "aliases", "limit of 300,000", "nest"]
    assert [cause in line for cause, line in zip(expected, lines, strict=True)] == [True] * 7, lines


def test_an_ods_file_is_measured_by_its_filled_cells(tmp_path):
    def saved(last_cell):
        text = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
        blanks = '<table:table-cell table:number-columns-repeated="1000"/>'
        rows = [(1, text("image") + blanks), (1, text("a.jpg")), (10**6, blanks), (1, blanks + text("x") * last_cell)]
        body = "".join(f'<table:table-row table:number-rows-repeated="{n}">{row}</table:table-row>' for n, row in rows)
        spaces = " ".join(
            f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text")
        )
        with ZipFile(path := tmp_path / "t.ods", "w") as archive:
            archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            archive.writestr("META-INF/manifest.xml", "<manifest/>")
            sheet = f'<table:table table:name="data">{body}</table:table>'
            archive.writestr("content.xml", f"<office:document-content {spaces}>{sheet}</office:document-content>")
        return path

    assert read_table(saved(False))["image"].tolist() == ["a.jpg"]
    with pytest.raises(InputError, match="row 1,000,003 and column 1,001"):
        read_table(saved(True))


def test_check_reads_the_sheet_that_was_chosen(tmp_path):
    north, south = [["image", "species"], ["a.jpg", "x"]], [["video", "label"], ["a.mp4", "x"], ["b.mp4", "y"]]
    workbook(path := tmp_path / "a.xlsx", north=north, south=south)
    assert "1 photo in" in check(path, overrides={"sheet": "north"}).summary
    assert "2 videos in" in check(path, overrides={"sheet": "south"}).summary
