"""Files as people save them give the clean file's result, or a message that names the line."""

import numpy as np
import pandas as pd
import pytest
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


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / "data.csv", **options)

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
    "letter case": CLEAN.replace("b,yes", "B,YES").replace("dose", "DOSE"),
    "another script": CLEAN.replace("yes", "是").replace("no", "否").replace("dose", "доза"),
    "no header": "\n".join(LINES[1:]),
    "title": "Trial results\n\n" + CLEAN,
    "padded title": "Trial results,,,\n" + CLEAN,
    "comment": "# doses, ages and cures\n" + CLEAN,
    "pandas index": "\n".join(f"{i - 1 if i else ''},{line}" for i, line in enumerate(LINES)),
    "R row names": "\n".join([LINES[0], *(f'"r{i}",{line}' for i, line in enumerate(LINES[1:]))]),
    "identifier": "\n".join(f"{line},{i * 37 if i else 'PatientID'}" for i, line in enumerate(LINES)),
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
        "features": ["age", "dose"],
        "baselines": {},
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


def test_other_formats(read, tmp_path):
    frame = pd.DataFrame([line.split(",") for line in LINES[1:]], columns=LINES[0].split(",")).astype(
        {"dose": float, "age": "Int64"}
    )
    frame.to_excel(tmp_path / "data.xlsx", startrow=2, index=False)
    frame.astype({"group": "category"}).to_parquet(tmp_path / "data.parquet")
    for source in (frame, tmp_path / "data.xlsx", tmp_path / "data.parquet"):
        assert_clean(read_table(source))
    rows = (
        " ".join([f"{2 * y - 1:+}", *(f"{j}:{x}" for j, x in enumerate(row, 1) if x)])
        for row, y in zip(EXPECTED, LABELS)
    )
    assert_clean(read("\r\n".join(rows)))


def test_too_large_is_refused_before_it_is_made_dense(read):
    with pytest.raises(ValueError, match="limit"):
        read("1 1:1\n-1 90000:1\n" * 5000)
    with pytest.raises(ValueError, match="limit"):
        lrcheck.fit(sparse.csr_array((10**6, 10**4)), np.zeros(10**6))
    with pytest.raises(ValueError, match="limit"):
        read_table(pd.DataFrame({"code": np.arange(60_000), "y": np.arange(60_000) % 2}), categorical="code")
