import pytest


def test_the_report_judges_the_held_out_rows(run, loans, tmp_path):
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
