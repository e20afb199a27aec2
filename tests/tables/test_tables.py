"""Files as people save them give the clean file's result, or a message that names the line."""

import datetime
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import lrcheck
from lrcheck import read_table

CLEAN = """dose,age,group,cured
1.5,34,b,yes
2.25,1200,a,no
0.5,51,c,no
3.0,29,a,yes
1.0,45,b,no
2.5,61,c,yes
0.75,38,a,no
2.0,42,b,yes
"""
LINES = CLEAN.splitlines()
EXPECTED = [
    [1.5, 34, 1, 0],
    [2.25, 1200, 0, 0],
    [0.5, 51, 0, 1],
    [3, 29, 0, 0],
    [1, 45, 1, 0],
    [2.5, 61, 0, 1],
    [0.75, 38, 0, 0],
    [2, 42, 1, 0],
]
LABELS = [1, 0, 0, 1, 0, 1, 0, 1]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def read(content, name="data.csv", **options):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(folder / name, **options)

    return read


def assert_clean(dataset):
    assert (dataset.X.to_numpy().tolist(), dataset.y.tolist()) == (EXPECTED, LABELS)


SAME = {
    "clean": CLEAN,
    **{f"delimiter {sign!r}": CLEAN.replace(",", sign) for sign in (";", "\t", "|", " ", "   ", " , ", " \t ")},
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("yes\n", "yes\r\n").replace("c,no\n", "c,no\r"),
    "quotes": "\n".join('"' + line.replace(",", '", "') + '"' for line in LINES),
    "blank lines": "\n\n" + CLEAN.replace("no\n", "no\n\n,,,\n  \n"),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "empty last column below the header": LINES[0] + "\n" + ",\n".join(LINES[1:]) + ",",
    "empty last column on some lines": CLEAN.replace("c,no", "c,no,"),
    "empty last column but for one line": CLEAN.replace("\n", ",\r\n").replace("c,no,", "c,no"),
    "aligned columns": "".join("  " + line.replace(",", " \t  ") + "  \r\n" for line in LINES),
    "letter case": CLEAN.replace("b,yes", "B,YES").replace("dose", "DOSE"),
    "another script": CLEAN.replace("yes", "是").replace("no", "否").replace("dose", "доза"),
    "no header": "\n".join(LINES[1:]),
    "title": "Trial results\n\n" + CLEAN,
    "padded title": "Trial results,,,\n" + CLEAN,
    "comment": "# doses, ages and cures\n" + CLEAN,
    "comment as wide as the table": "# doses, ages, groups, cures\n" + CLEAN,
    "long comment": "# doses, ages, groups, cures\n" * 300 + CLEAN,
    "first name begins with #": CLEAN.replace("dose", "# of doses"),
    "line break in the header": CLEAN.replace("dose", '"dose\n(mg)"'),
    "a name is also a level": CLEAN.replace("cured", "yes"),
    "a name spells a missing value": CLEAN.replace("age", "NA"),
    "no last line end": CLEAN.rstrip(),
    "padded numbers": CLEAN.replace("34", "\u00a034 ").replace("51", "+5.1e1"),
    "bars inside cells": CLEAN.replace(",a,", ",a|x,").replace(",b,", ",b|x,").replace(",c,", ",c|x,"),
    "semicolons inside cells, no header": "\n".join(f"{line},p{i};q" for i, line in enumerate(LINES[1:])),
    "two-line addresses": "\n".join(
        f'{line},"Flat {i}, High St\nLeeds, UK"' if i else line + ",at" for i, line in enumerate(LINES)
    ),
    "R row numbers with gaps": "\n".join([LINES[0], *(f'"{3 * i + 2}",{line}' for i, line in enumerate(LINES[1:]))]),
    "pandas index": "\n".join(f"{i - 1 if i else ''},{line}" for i, line in enumerate(LINES)),
    "R row names": "\n".join([LINES[0], *(f'"r{i}",{line}' for i, line in enumerate(LINES[1:]))]),
    "identifier": "\n".join(f"{line},{i * 37 if i else 'PatientID'}" for i, line in enumerate(LINES)),
    "identifiers of digits": "\n".join(f"{line},{f'{i}-7' if i else 'case'}" for i, line in enumerate(LINES)),
    "names": "\n".join(f"{line},{'who' + 'abcdefghi'[i]}" for i, line in enumerate(LINES)),
    **{
        f"labels {no}/{yes}": CLEAN.replace("yes", yes).replace("no", no)
        for no, yes in [("0", "1"), ("-1", "+1"), ("2", "10"), ("False", "True")]
    },
}


@pytest.mark.parametrize("name", SAME)
def test_same_result(read, name):
    assert_clean(read(SAME[name]))


GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    ("content", "message", "remedy"),
    [
        (GERMAN, "Line 2, column 'dose'.*--decimal", {"decimal": ","}),
        (CLEAN.replace("1200", '"1,200"'), "Line 3, column 'age'.*--thousands", {"thousands": ","}),
        (CLEAN.replace("1200", "1,200"), "Line 3 has more than 4 cells", None),
        (CLEAN.replace("group", "Größe").encode("cp1252"), "Line 1 is not utf-8", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "Line 1 is not utf-8", {"encoding": "utf-16"}),
        (CLEAN.replace("cured\n", "cured\nmg,years,,\n"), "Line 2, column 'dose'.*units", None),
        ("Trial 7, first site\n" + CLEAN, "Line 1.*--skip 1", {"skip": 1}),
        (CLEAN.replace(",51,", ",5l,"), "Line 4, column 'age': '5l'", None),
        ("\n".join(LINES[1:]).replace("1.5", "l.5"), "Line 1.*'l.5'", None),
        (CLEAN.replace(",51,", ",inf,"), "Line 4, column 'age'", None),
        (CLEAN.replace("c,yes", "c,yse"), "'yse' at line 7", None),
        (CLEAN.replace("age", "2019"), "--header", {"header": True}),
        (CLEAN.replace("age", "dose"), "2 columns are named 'dose'", None),
        (CLEAN.replace(",c,", ",a,"), "'group' and 'cured'", None),
        (CLEAN.replace(",", " ").replace(" 51", ""), "Line 4 has fewer", None),
        (CLEAN.replace(",51,", ","), "Line 4 has fewer", None),
        (CLEAN.replace(",51,", ",").replace("\n", ",\n"), "Line 4 has fewer", None),
        (CLEAN.replace("1200,a,no", "1,200,a,").replace("c,yes", "c,"), "Line 3 has more", None),
        (CLEAN.replace("dose", '"dose\r\n(mg)"').replace(",51,", ",5l,"), "Line 5, column 'age'", None),
        (CLEAN.replace(",b,", ',"b,', 1).replace(",c,", ',c",', 1), "quote on line 2", None),
        (CLEAN.replace("c,no", 'c,"no'), "quote on line 4", None),
        (CLEAN.replace(",b,", ',"b,', 1), "Line 2 has fewer.*stray quote", None),
        (CLEAN.replace(",", " ").replace(".", ","), "Line 2, column 'dose'.*--decimal", {"decimal": ","}),
        ("w,y\n" + "".join(f"{i % 30} kg,{i % 2}\n" for i in range(90)), "Line 2, column 'w'.*unit", None),
        (CLEAN + "Source: the trial\n", "Line 10 has fewer", None),
        (
            CLEAN.replace("yes", "1").replace("no", "0").replace("c,1", "a,9").replace(",c,", ",a,"),
            "'9' at line 7",
            None,
        ),
        (LINES[0], "no rows", None),
        ("", "no rows", None),
        (b"\x89PNG\x00\x01", "not utf-8", None),
    ],
)
def test_a_message_names_the_cause(read, content, message, remedy):
    with pytest.raises(ValueError, match=message):
        read(content)
    if remedy:
        assert_clean(read(content, **remedy))


def test_what_was_used_is_stated(read):
    dataset = read(
        CLEAN.replace(",51,", ",NA,").replace("1.0,", ","), target="CURED", positive="No", features="Age,dose"
    )
    assert dataset.to_dict() | {"left_out": None} == {
        "format_version": 1,
        "target": "cured",
        "positive": "no",
        "negative": ["yes"],
        "classes": ["yes", "no"],
        "features": ["age", "dose"],
        "weight": None,
        "baselines": {},
        "merged": [],
        "rows": 6,
        "rows_left_out": 2,
        "left_out": None,
        "standardized": False,
    }
    assert "2 rows with a missing value" in str(dataset)
    assert read(CLEAN.replace(",51,", ",oops,"), features="dose").rows == 8


def test_one_class_against_the_rest_and_numeric_categories(read):
    dataset = read(SAME["labels 2/10"], target="group", positive="b", features=["cured"], categorical=["cured"])
    assert (dataset.features, dataset.y.tolist()) == (("cured=10",), [1, 0, 0, 0, 1, 0, 0, 1])
    assert read(SAME["no header"], target=4, features="2,1").features == ("2", "1")


def test_too_large_is_refused_before_it_is_made_dense(read):
    with pytest.raises(ValueError, match="limit"):
        read("1 1:1\n-1 90000:1\n" * 5000)
    with pytest.raises(ValueError, match="limit"):
        lrcheck.fit(sparse.csr_array((10**6, 10**4)), np.zeros(10**6))
    with pytest.raises(ValueError, match="limit"):
        read_table(pd.DataFrame({"code": np.arange(60_000), "y": np.arange(60_000) % 2}), categorical="code")


def table(**columns):
    """Twelve rows, in which each column repeats its cells, beside a target y."""
    columns["y"] = [0, 1, 1, 0]
    rows = [[cells[i % len(cells)] for cells in columns.values()] for i in range(12)]
    return "".join(";".join(map(str, row)) + "\n" for row in [list(columns), *rows])


@given(
    st.sampled_from(",\t;"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.permutations(range(3)),
    st.lists(st.tuples(st.integers(1, 12), st.sampled_from(['"{}', '{}"', '"', '"{}" x', None])), max_size=3),
)
def test_no_stray_quote_or_lost_cell_costs_a_row(read, delimiter, end, order, slips):
    rows = [["x", "note", "y"], *([f"{i}.5", f"note {i}", ["no", "yes"][i % 2]] for i in range(12))]
    for row, slip in slips:
        rows[row][1] = slip and slip.format("fine")
    text = "".join(delimiter.join(row[j] for j in order if row[j] is not None) + end for row in rows)
    try:
        dataset = read(text, target="y", features="x")
    except lrcheck.InputError as error:
        lines = [row + 1 for row, _ in slips] + ([1] if len(slips) > 1 else [])  # two bad rows can outvote the header
        assert any(f"ine {line} " in str(error) for line in lines)
    else:
        assert (dataset.X["x"].tolist(), dataset.y.tolist()) == ([i + 0.5 for i in range(12)], [0, 1] * 6)


@pytest.mark.parametrize(
    ("cells", "options", "levels"),
    [
        (["AA", "Aa", "aa", "unknown"], {}, ["AA", "Aa", "aa", "unknown"]),
        (["AaBb", "AABB", "aabb"], {}, ["AABB", "AaBb", "aabb"]),
        (["A", "a", "B", "b"], {}, ["A", "a", "B", "b"]),
        (["M", "m", "F", "f"], {}, ["F", "M"]),
        (["MALE", "Male", "Male", "female", "Male.", "female"], {}, ["female", "Male"]),
        (["hid", "hId", "had"], {}, ["had", "hId", "hid"]),
        (["mW", "MW", "kW"], {}, ["kW", "MW", "mW"]),
        (["Co", "CO", "Ni"], {"categorical": "c"}, ["CO", "Co", "Ni"]),
        (["1.1", "1.10", "1.2"], {"categorical": "c"}, ["1.1", "1.10", "1.2"]),
        (["10.0", "2.0", "1.0"], {"categorical": "c"}, ["1", "2", "10"]),
        (["250", "250.0", "0250"], {"categorical": "c"}, ["0250", "250", "250.0"]),
        ([2**53, 2**53 + 1], {"categorical": "c"}, [str(2**53), str(2**53 + 1)]),
    ],
)
def test_codes_stay_apart_and_words_do_not(read, cells, options, levels):
    dataset = read(table(c=cells), target="y", **options)
    assert [f"c={dataset.baselines['c']}", *dataset.features] == [f"c={level}" for level in levels]
    assert bool(dataset.merged) == ("--categorical keeps them apart" in " ".join(str(dataset).split()))
    assert len(dataset.merged) == len(set(cells)) - len(levels)


@pytest.mark.parametrize(
    ("cell", "decimal", "thousands", "value"),
    [("1.234,5", ",", ".", 1234.5), ("-1,23,456.5", ".", ",", -123456.5), ("1\u202f234", ",", " ", 1234),
     ("\u22122,5", ",", None, -2.5), ("0,13", ".", ",", None), ("0,125", ".", ",", None), ("2.25", ",", ".", None),
     ("2.25", ",", None, None), ("1234,567", ".", ",", None)],
)  # fmt: skip
def test_a_thousands_sign_must_make_groups_of_three(read, cell, decimal, thousands, value):
    options = {"decimal": decimal, "thousands": thousands, "target": "y"}
    if value is None:
        with pytest.raises(ValueError, match="Line 3, column 'x'"):
            read(table(x=[7, cell]), **options)
    else:
        assert read(table(x=[7, cell]), **options).X["x"].tolist() == [7, value] * 6


def test_prose_with_commas_and_line_breaks_is_one_cell(read):
    prose = ['"Well, no, I would not,\n\n1, 2 or 3 times, no more"', '"yes\nno"', "Fine"] * 4
    assert read("text,y\n" + "".join(f"{cell},{['no', 'yes'][i % 2]}\n" for i, cell in enumerate(prose))).rows == 12


def test_a_doubtful_outcome_never_hands_over_to_another_column(read):
    rows = "".join(f"{i % 2},{i}.5,{'fm'[i % 3 % 2]}\n" for i in range(40))
    for header, strays in [("died,x,sex", "9,1,f\n99,2,m\n"), ("outcome,x,sex", "9,1,f\n" * 10)]:
        with pytest.raises(ValueError, match="'9' at line 42"):
            read(f"{header}\n{rows}{strays}")
    assert read(f"dose,x,y\n{rows}9,1,f\n").target == "y"


def test_house_numbers_are_no_amounts(read):
    text = "x,at,y\n" + "".join(f'{i}.5,"{i} High St\nLeeds",{i % 2}\n' for i in range(30))
    assert (read(text).rows, read(text).features) == (30, ("x",))


def test_a_table_of_text_alone(read):
    text = "class,survived\n" + "1st,survived\n2nd,died\n3rd,died\n" * 5
    assert (read(text).target, read(text).rows) == ("survived", 15)
    assert read(text.partition("\n")[2]).rows == 15
    with pytest.raises(ValueError, match="line 17"):
        read(text.replace("survived", "fate", 1) * 2, target="fate", positive="died")


def test_stacked_tables_are_refused(read):
    meetings = "Minister,Host,Purpose\nLee,Bank,Trade\nLee,Union,Pay\nKay,Union,Jobs\n"
    with pytest.raises(ValueError, match="Line 1 has both a name, 'Host', and a value, 'Minister'"):
        read(meetings + "Minister,Gift,Outcome\nKay,Vase,Kept\n")


def test_a_named_target_may_hold_dates_or_numeric_categories(read):
    text = table(sown=["21Aug1990", "28Aug1990"], x=[1, 2, 4])
    assert read(text, target="sown").y.tolist() == [0, 1] * 6
    assert read(text, target="y", positive=0.0, categorical="y").y.tolist() == [1, 0, 0, 1] * 3


@pytest.mark.parametrize(
    "day", ["2021-03-{}", "2021-{}", "{}/03/21", "{}.03.2021", "{} Mar 2021", "March {}, 2021 9:30", "9:30:{}"]
)
def test_dates_are_left_out(read, day):
    text = table(when=[day.format(11), day.format(12)], x=[1, 2, 4])
    assert (read(text).features, read(text).left_out) == (("x",), ("when (dates or times)",))
    assert len(read(text, target="y", categorical="when").features) == 2
    with pytest.raises(ValueError, match="'when' holds dates"):
        read(text, features="when")


def test_every_record_is_used_or_counted(read):
    dataset = read("Trial\n" + CLEAN + "NA,NA,NA,NA\n,,,\n\n1,,,\n")
    assert (dataset.rows, dataset.rows_left_out, dataset.left_out[0]) == (8, 2, "line 1 (a title)")


def test_a_late_cell_of_a_long_file_counts(read):
    text = "x,code,y\n" + "0.123456789012,01,0\n1.123456789012,02,1\n" * 30_000 + "2.5,A1,1\n"
    assert read(text, target="y", categorical="code").features == ("x", "code=02", "code=A1")
    with pytest.raises(ValueError, match="Line 60003 has fewer"):
        read(text + "3.5,1\n")


def test_columns_without_a_header_are_called_columns(read):
    assert "column 4 = yes against no, on column 1, column 2, column 3=b" in str(read(SAME["no header"]))


def test_exclude_and_weight(read):
    text = table(a=[1, 2, 3], b=["u", "v"], c=[1, "oops", 2], n=[1, 2, "NA", 1])
    dataset = read(text, exclude=["b,c"], weight="N")
    assert (dataset.features, dataset.weight, dataset.sample_weight.tolist()) == (("a",), "n", [1, 2, 1] * 3)
    assert dataset.left_out == ("b (excluded)", "c (excluded)", "3 rows with a missing value (n: 3)")
    for options, message in [
        ({"weight": "b"}, "must be numbers"),
        ({"weight": "y"}, "twice"),
        ({"weight": "z"}, "no column"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(text, target="y", exclude="c", **options)
    with pytest.raises(ValueError, match="negative at line 3"):
        read(table(n=[1, -1, 2]), weight="n")


def clean_frame():
    frame = pd.DataFrame([line.split(",") for line in LINES[1:]], columns=LINES[0].split(","))
    return frame.astype({"dose": float, "age": "Int64"})


@pytest.mark.parametrize("name", ["t.csv.gz", "t.csv.bz2", "t.csv.zip", "t.xlsx", "t.parquet"])
def test_other_formats(tmp_path, name):
    write = {"t.xlsx": clean_frame().to_excel, "t.parquet": clean_frame().to_parquet}.get(name, clean_frame().to_csv)
    write(tmp_path / name, index=False)
    assert_clean(read_table(tmp_path / name))


@pytest.mark.parametrize("name", ["t.gz", "t.bz2", "t.zip", "t.xlsx", "t.parquet"])
def test_a_damaged_file_is_named(read, name):
    with pytest.raises(ValueError, match="Cannot read"):
        read(gzip.compress(CLEAN.encode())[:-20], name)


def test_typed_cells_keep_their_types(tmp_path):
    frame = pd.DataFrame(
        {
            "region": pd.Categorical([1, 2, 3] * 4),
            "size": pd.Categorical(["small", "NA", "large"] * 4, ["small", "large", "NA", "unused"]),
            "item": ["1.1", "1.10", "1.2"] * 4,
            "x": [2.25, 1.5, 10.0] * 4,
            "when": pd.date_range("2021-01-01", periods=2).repeat(6),
            "tags": [[1, 2], []] * 6,
            "y": [False, True] * 6,
        }
    )
    frame.to_parquet(tmp_path / "t.parquet")
    for source in (frame, tmp_path / "t.parquet"):
        dataset = read_table(source, decimal=",", thousands=".")
        assert dataset.features == ("region=2", "region=3", "size=large", "size=NA", "item=1.10", "item=1.2", "x")
        assert (dataset.X["x"].tolist(), dataset.y.tolist()) == (frame["x"].tolist(), [0, 1] * 6)
        assert dataset.left_out == ("when (dates or times)", "tags (lists)")


def test_a_spreadsheet_keeps_its_numbers(tmp_path):
    book = openpyxl.Workbook()
    book.create_sheet("old", 0).sheet_state = "hidden"
    book.create_sheet("cover", 1).append(["Exported in March"])
    book.active = 2
    day = datetime.date(2021, 3, 4)
    rows = [(1.125, 2.5, day, 0), (2.25, "2,50", day, 1), (10, "1.000", day, 0), (3, "NA", day, 1)]
    for row in [["Trial"], [], ["dose", "typed\nby hand", "day", "y"], *rows]:
        book.active.append([None, *row])
    book.save(tmp_path / "t.xlsx")
    dataset = read_table(tmp_path / "t.xlsx", "y", decimal=",", thousands=".")
    assert dataset.X.to_dict("list") == {"dose": [1.125, 2.25, 10], "typed by hand": [2.5, 2.5, 1000]}
    with pytest.raises(ValueError, match="Line 5, column 'typed by hand'"):
        read_table(tmp_path / "t.xlsx", "y")


@pytest.mark.parametrize("form", ["{y:+} {pairs}", "{y:e} {pairs}", "{y} qid:7 {pairs}", "{y}\t{pairs} # at 0:30"])
def test_libsvm(read, form):
    pairs = [" ".join(f"{j}:{x}" for j, x in enumerate(row, 1) if x) for row in EXPECTED]
    lines = [form.format(y=2 * y - 1, pairs=row) for row, y in zip(pairs, LABELS)]
    assert_clean(read("\r\n".join(lines)))
    assert read("\n".join(["-1"] * 9 + lines)).X.shape == (17, 4)
    with pytest.raises(ValueError, match="line 4 is not"):
        read("\n".join([*lines[:3], "1 2:1 1:1", *lines[3:]]))


def test_a_target_with_several_classes():
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4], "flag": [0, 1, 0, 1], "Class": [10, 2, None, 7], "hue": list("rgbg")})
    data = lrcheck.read_table(frame, multiclass=True, exclude="hue")
    assert (data.y.tolist(), data.classes, data.features) == ([10, 2, 7], ("2", "7", "10"), ("x", "flag"))
    assert data.code("10.0") == 10
    assert "Class in 2, 7 and 10" in str(data)
    data = lrcheck.read_table(frame, "hue", features="x", multiclass=True)
    assert (data.y.tolist(), data.classes, data.code("G")) == (list("rgbg"), ("b", "g", "r"), "g")
    with pytest.raises(lrcheck.InputError, match="--target"):
        lrcheck.read_table(frame[["x", "hue"]], multiclass=True)
    with pytest.raises(lrcheck.InputError, match="choose one"):
        lrcheck.read_table(frame, "hue", "g", multiclass=True)


def test_a_class_is_found_by_the_files_label():
    assert [lrcheck.read_table("iris2").code(label) for label in ("versicolor", "Virginica")] == [1, 0]
    with pytest.raises(lrcheck.InputError, match="one class here"):
        lrcheck.read_table("iris").code("setosa")
