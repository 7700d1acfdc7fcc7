"""input.table as spreadsheets save it, and its columns in results.csv."""

import numpy as np
import pytest
from report_files import Report, results_table

FORMS = {
    "clean": "item,multiply.by,mass\na,2.5,0.5\nb,,\n",
    "german": "\ufeffsep=;\r\nItem;Multiply.By;mass\r\na;2,5;0,5\r\nb;;\r\n;;\r\n",
    "tabs": "item\tmultiply.by\tmass\ra\t2,5\t0,5\rb\t\t",
    "quoted": '"","item","multiply.by","mass"\n"1","a","2,5","0.5"\n"2","b","",""\n',
    "untidy": "Monday night\n\n, ITEM ,, multiply . by ,mass,\n, a ,, 2.5\u00a0,0.5,\n\n,b\n",
}


@pytest.fixture
def study(work):
    for name in "ab":
        work.save(f"in/{name}.nii", np.ones((2, 2, 2), "f4"))
    work.job("in/*.nii", [{"multiply": {"by": 7}}])

    def run(content, name="scans.csv", status=0):
        if content is not None:
            (work.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return work.run("--set", f"input.table={name}", status=status)

    return run


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_results(work, study, form):
    assert "warning" not in study(FORMS[form])
    assert [work.data(name).mean() for name in "ab"] == [2.5, 7]
    assert [list(row.values())[-2:] for row in results_table(work.out)] == [["2.5", "0.5"], ["", ""]]
    assert "2 skipped" in study(FORMS["clean"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"PK\3\4\x14\0", "scans.csv: it is a workbook"),
        (FORMS["clean"].encode("utf-16"), "scans.csv: it is not UTF-8"),
        ("item,note\na,5 µm\n".encode("cp1252"), "scans.csv, row 2: its encoding is not UTF-8"),
        ("item,multiply.by\na,2,5\n", "scans.csv, row 2: '5' stands in column 3"),
        ("item,multiply.by,Multiply.by\n", "scans.csv, row 1: columns 2 and 3 both"),
        ('item,multiply.by\na,"2,500"\n', "may mean 2500 or 2.500"),
        ("sample,multiply.by\na,2\n", "no column 'item'"),
    ],
    ids=range(7),
)
def test_what_cannot_be_read_is_refused_with_its_cause(work, study, content, message):
    assert message in study(content, status=2)
    assert not work.out.exists()


def test_the_users_columns_keep_their_text_and_take_no_title(work, study):
    note = '<b>"1", 2</b>\nµm'
    study('item,Status,table_status,=title,note\nb,x,y,-3,"<b>""1"", 2</b>\nµm"\na,=A1,@A1,+3,\n')
    first, second = (dict(list(row.items())[12:]) for row in results_table(work.out))
    assert first == {"table_table_Status": "'=A1", "table_status": "'@A1", "'=title": "+3", "note": ""}
    assert list(second.values()) == ["x", "y", "-3", note]
    assert Report(work.out / "report.html").rows[1]["note"] == note


def test_results_csv_is_not_replaced_while_it_is_the_table(work, study):
    study(FORMS["clean"])
    before = (work.out / "results.csv").read_bytes()
    (work.folder / "link.csv").symlink_to("out/results.csv")
    for name in ["out/results.csv", "link.csv"]:
        assert "is read by this job" in study(None, name)
        assert (work.out / "results.csv").read_bytes() == before
