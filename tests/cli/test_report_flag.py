import re

import pytest


def test_the_report_measures_the_held_out_rows(run, loans, tmp_path):
    line = "fit loans.csv --target bad --test-size 0.25"
    outcome = run(f"{line} --report report.html")
    assert (outcome.status, outcome.out) == (0, run(line).out)
    assert "Wrote the report to report.html." in outcome.err
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Held out</b> Measured on 50 rows" in page
    assert "150 used" in page


def test_without_a_holdout_it_is_in_sample_and_has_no_identifier(run, loans, tmp_path):
    loans.assign(customer=[f"SECRET{i}" for i in range(200)]).to_csv("ids.csv", index=False)
    assert run("fit ids.csv --target bad --report report.html --json").json
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "In sample</b> Measured on 200 rows" in page
    assert "SECRET" not in page


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--target bad --report loans.csv", "it is the input"),
        ("--target bad --report old.html --output ./old.html", "both name"),
        ("--target bad --report nowhere/report.html --output old.html", "does not exist"),
        ("--target absent --report old.html", "no column"),
    ],
)
def test_a_refusal_changes_no_file(run, loans, tmp_path, flags, cause):
    (tmp_path / "old.html").write_text("old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    run(f"fit loans.csv {flags}").refused(cause)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("flags", ["", "--test-size 0.25"])
def test_influential_rows_are_numbered_as_in_the_file(run, loans, tmp_path, flags):
    loans.loc[3, "income"] = None
    loans.to_csv("gap.csv", index=False)
    assert run(f"fit gap.csv --target bad --report report.html {flags}").status == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    listing = page[page.index("<h2>Influential rows") :].split("</table>")[0]
    rows = [re.findall(r">([^<]+)<", row) for row in listing.split("<tr>")[2:]]
    assert len(rows) == 10
    for number, *_, bad, income, region in rows:
        assert loans.iloc[int(number) - 1].tolist() == [float(income), region, bad]
