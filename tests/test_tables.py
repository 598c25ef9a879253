import csv
import io
import random

import openpyxl
import pandas as pd
import pytest

from mozzie.errors import InputError
from mozzie.tables import reading
from mozzie.tables.reading import read_table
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
