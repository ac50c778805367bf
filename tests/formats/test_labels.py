import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fernery.errors import InvalidInputError
from fernery.formats.label_tables import read_rows
from fernery.formats.names import clean_label
from tests.formats.files import images, read, zipped

PHOTOS = images("set/images/1.png", "set/images/é.png")
CLEAN = "file,label\n1.png,oak\né.png,érable\n"


def labelled(table, files=PHOTOS, **options):
    table = table.encode() if isinstance(table, str) else table
    return read({"labels.csv": table, "a.zip": zipped(files)}, **options)


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r").encode("cp1252"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Trees, spring survey,\n,,\n" + CLEAN.replace("\n", ",\n\n,,\n"),
        ' Class , File Name,Notes\n oak , "1.PNG",\nérable,e\u0301.png,"a, b\nc"',
        "path,label\nC:\\Users\\me\\images\\1.png,oak\n.\\images\\é.png,érable",
        "path,label\n/home/me/photos/1.png,oak\n/home/me/photos/é.png,érable",
        "id,label\n1,oak\né,érable",
        "1.png,oak\né.png,érable",
        CLEAN + CLEAN,
    ],
)
def test_tables_as_people_save_them(table):
    contents = labelled(table)
    assert [item.label for item in contents.items] == ["oak", "érable"]
    assert contents.skipped == []


def test_groups_splits_and_eyes():
    table = "file;label;group;split;left eye x;left eye y;right eye x;right eye y\n"
    table += "1.png;oak;a;Test;12,5;4;3;5\né.png;elm;;;;;;\n"
    first, second = labelled(table).items
    assert (first.group, first.split, first.eyes) == ("a", "test", (3, 5, 12.5, 4))
    assert (second.group, second.split, second.eyes) == (None, None, None)


def test_a_table_inside_the_archive_names_files_beside_it():
    files = images("a/1.png", "b/1.png")
    files |= {"a/labels.csv": b"file,label\n1.png,oak", "b/labels.csv": b"file,label\n1.png,elm"}
    assert [item.label for item in read({"a.zip": zipped(files)}).items] == ["oak", "elm"]


def test_a_table_without_labels_keeps_those_of_the_folders():
    items = labelled("file,group\noak/1.png,a\nelm/1.png,b", images("oak/1.png", "elm/1.png")).items
    assert [(item.label, item.group) for item in items] == [("oak", "a"), ("elm", "b")]


def test_files_and_rows_without_a_partner_are_listed():
    table = "file,label\n1.png,oak\n9.png,elm"
    contents = labelled(table)
    assert [item.label for item in contents.items] == ["oak"]
    assert [file for file, _ in contents.skipped] == ["9.png", "set/images/é.png"]
    assert [item.label for item in labelled(table, label="ash").items] == ["oak", "ash"]


def test_a_row_for_a_missing_file_does_not_label_its_namesake():
    contents = labelled("file,label\na/1.png,oak\nb/1.png,elm", images("a/1.png"))
    assert [item.label for item in contents.items] == ["oak"]
    assert [file for file, _ in contents.skipped] == ["b/1.png"]


EYES = "file,left_eye_x,left_eye_y,right_eye_x,right_eye_y\na/1.png,"


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("photo,species\n", "no header row"),
        ("file,label,label\n", "Two columns"),
        ("file,label\n9.png,oak", "None of the files"),
        ("file,label\n1.png,oak", "Line 2: '1.png' may be a/1.png or b/1.png"),
        ("file,label\na/1.png,oak\n\na/1.png,elm", "Lines 2 and 4"),
        ("file,label\na/1.png,oak\nb/1.png,Oak", "Line 3: .* letter case"),
        ("file,label\na/1.png,oak, red", "Line 2: .* more cells"),
        ('file,label\na/1.png,"oak\nb/1.png,elm', "Line 2: a quote"),
        ("file,split\na/1.png,later", "Line 2: the split is 'later'"),
        (EYES + "1,2,3,", "right_eye_y is ''"),
        (EYES + '"1,234",2,3,4', "two ways"),
        (EYES + "1,2,300,4", "outside a/1.png"),
    ],
)
def test_an_unclear_table_is_refused_with_its_line(table, cause):
    with pytest.raises(InvalidInputError, match=f"labels.csv: .*{cause}"):
        labelled(table, images("a/1.png", "b/1.png"))


def test_a_workbook_is_refused_with_the_way_out():
    with pytest.raises(InvalidInputError, match="Save its labels as CSV"):
        read({"labels.xlsx": zipped({"xl/workbook.xml": b""}), **PHOTOS})


@given(
    st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_label_survives(label, delimiter, encoding):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["file", "label"], ["1.png", label]])
    (row,) = read_rows(text.getvalue().encode(encoding))
    assert row.label == clean_label(label)


@pytest.mark.parametrize(
    ("label", "encoding"), [("λ", "utf-8"), ("€5", "utf-8"), ("λ", "utf-8-sig"), ("±3°", "cp1252")]
)
def test_labels_of_symbols_keep_their_text(label, encoding):
    table = "file,label\n" + "".join(f"{number}.png,{label}\n" for number in range(2))
    assert [row.label for row in read_rows(table.encode(encoding))] == [label, label]
