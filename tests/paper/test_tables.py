"""`lk.table`: its numbers, its layout and its files."""

import html
import re

import docx
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from paper_support import KINDS, ROWS, close, fit_kind, repeat

import logitkit as lk
from logitkit.cli import main
from logitkit.tables import table as tables

RATIOS = ["odds_ratio", "lower", "upper"]
AWKWARD = ["=1+1", r"<b>a_b & 5% $x$ \input{c}</b>", "[d](e) *f* | `g` ~h^ #i -- j"]


def test_the_layout():
    rows = pd.DataFrame(
        {"y": [0, 1, 0, 1], "smoke": ["no", "no", "yes", "yes"], "w": [80, 20, 60, 40]}
    )
    fit = lk.fit("y ~ smoke", rows, weights="w")
    assert str(lk.table({"A": fit})).splitlines() == [
        "                                  A",
        "Variable    N  Events        OR (95% CI)      p",
        "-----------------------------------------------",
        "smoke",
        "  no      100      20          Reference",
        "  yes     100      40  2.67 (1.42, 5.02)  0.002",
        "",
        "Outcome y (event 1, against 0), in 200 observations with 60 events.",
        "OR: odds ratio. CI: confidence interval.",
    ]


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"penalised"}))
def test_the_columns_are_those_of_separate_fits_to_the_same_rows(kind):
    gaps = ROWS.assign(z=ROWS.z.where(ROWS.index >= 30))
    with pytest.warns(lk.DataWarning, match="Dropped 30"):
        fit = fit_kind(kind, "z + g", gaps)
    frame = lk.table(fit, crude=True, per={"z": 2}).to_frame()
    for title, variable, own in [
        ("Adjusted", "z", fit),
        ("Adjusted", "g", fit),
        *(("Crude", v, fit_kind(kind, v, ROWS[30:])) for v in "zg"),
    ]:
        expected = own.odds_ratios(per={"z": 2} if variable == "z" else None).assign(
            p=own.p_value.to_numpy().T.ravel()
        )
        expected = expected[expected.index.get_level_values("term").str.startswith(variable)]
        found = frame[title].xs(variable, level="variable").dropna(subset="lower")
        close(found[[*RATIOS, "p_value"]], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "size", "events"),
    [
        ("binary", 1, ROWS.y),
        ("first class", 1, 1 - ROWS.y),
        ("weights", ROWS.w, ROWS.w * ROWS.y),
        ("sampling", 1, ROWS.y),
        ("trials", ROWS.n, ROWS.s),
        ("conditional", 1, ROWS.case),
        ("multinomial", 1, 1 * (ROWS.k == 0)),
    ],
)
def test_counts_and_events(kind, size, events):
    found, counts = (
        lk.table(fit_kind(kind, "g + flag + z + I(x > 55)")).to_frame(),
        ROWS.assign(a=size, b=events),
    )
    groups = ["g", "flag", np.zeros(len(ROWS)), ROWS.x > 55]
    close(found.iloc[:8, :2], np.vstack([counts.groupby(by)[["a", "b"]].sum() for by in groups]))


def test_gaps_that_were_kept_have_rows_of_their_own():
    rows = ROWS.assign(
        z=ROWS.z.where(ROWS.index >= 40),
        g=ROWS.g.where(ROWS.index < 270),
        flag=ROWS.flag.where(ROWS.o < 0.4),
    )
    fit = lk.fit("y ~ z + g + flag", rows, missing="indicator")
    found = lk.table(fit, crude=True).to_frame()["Adjusted"]
    assert found.loc["z", "n"].to_dict() == {"per 1": 260, "(missing)": 40}
    assert (found["n"].groupby("variable").sum() == 300).all()
    close(found.loc[("g", "(missing)"), "odds_ratio"], np.exp(fit.coef["g[T.(missing)]"]))


def test_fits_to_other_rows_have_their_own_counts_and_share_a_curves_values():
    women, men = (lk.fit("y ~ ns(x, 2) + g", ROWS[ROWS.sex == sex]) for sex in "fm")
    table = lk.table({"Women": women, "Men": men, "All": lk.fit("y ~ x + z", ROWS)})
    frame, quartiles = table.to_frame(), ROWS.x[ROWS.sex == "f"].quantile([0.25, 0.5, 0.75])
    expected = men.odds_ratios(of="x", at=quartiles[0.5:], reference=quartiles[0.25])
    close(frame.loc["x", "Men"][1:3][RATIOS], expected[RATIOS])
    assert frame.loc["g", ("Men", "n")].sum() == (ROWS.sex == "m").sum()
    assert str(table).splitlines()[1].split().count("Events") == 3
    assert frame.loc["z", "Women"].isna().all(axis=None)


def test_names_are_a_readers_with_the_reference_first_and_a_section_for_each_class():
    fit = lk.fit("k ~ C(g, contr.treatment('b')) + I(z > 0)", ROWS)
    lines = str(lk.table(fit, labels={"g": "Ward"})).splitlines()[2:11]
    names = [
        "1 vs 0",
        "  Ward",
        "    b",
        "    a",
        "    c",
        "  z > 0",
        "    False",
        "    True",
        "2 vs 0",
    ]
    assert [line[:10].rstrip() for line in lines] == names


def test_interactions_and_small_ratios_are_readable():
    text = str(lk.table(lk.fit("y ~ flag * sex + z", ROWS.assign(z=1000 * ROWS.z))))
    assert re.search(r"per 1\) +300 +\d+ +1\.000\d+ \(1\.000\d+, 1\.00\d+\)", text)
    assert re.search(r"flag . sex \(1 . m\)", text)
    assert "The ratios of flag, sex are geometric means" in text


def test_fits_without_errors_or_without_rows(tmp_path):
    text = str(lk.table(fit_kind("penalised", "z + g"), crude=True))
    assert "Adjusted: There are no intervals" in text
    fit = lk.fit("y ~ g + rcs(x, 3)", ROWS)
    fit.save(tmp_path / "model.json")
    loaded = lk.load(tmp_path / "model.json")
    assert "Also adjusted for rcs(x, 3)" in str(lk.table(loaded))
    assert str(lk.table(loaded, crude=True, data=ROWS)) == str(lk.table(fit, crude=True))


def test_streamed_rows_give_the_same_table(tmp_path):
    many = pd.concat([repeat(ROWS)[["y", "x", "g"]]] * 80)
    many.to_parquet(path := tmp_path / "rows.parquet", row_group_size=5000)
    fits = (lk.fit("y ~ ns(x, 2) * g", path, memory=memory) for memory in ("4MB", None))
    close(*(lk.table(fit, crude=True).to_frame() for fit in fits), rtol=1e-6)


@pytest.fixture
def awkward():
    rows = ROWS.assign(g=ROWS.g.map(dict(zip("abc", AWKWARD, strict=True))))
    return lk.table({"@<i>_": lk.fit("y ~ `-a&b`", rows.rename(columns={"g": "-a&b"}))})


def test_names_stay_text_in_every_format(awkward, tmp_path):
    def written(suffix):
        awkward.save(tmp_path / f"table.{suffix}")
        return tmp_path / f"table.{suffix}"

    names = {*AWKWARD, "-a&b"}
    cells = docx.Document(written("docx")).tables[0].columns[0].cells
    assert names < {cell.text for cell in cells}
    markdown = MarkdownIt("gfm-like", {"linkify": False}).render(written("md").read_text("utf-8"))
    for page in (markdown, written("html").read_text("utf-8"), awkward._repr_html_()):
        found = re.findall(r"<t[dh](?: [^>]*)?>([^<]*)</t", re.sub("</?span>", "", page))
        assert names < {html.unescape(text).strip() for text in found}
        assert "<i>" not in page
    sheet = pd.read_csv(written("csv"))
    assert (sheet.iloc[1, 0], sheet.iloc[1, 1], sheet.columns[2]) == ("'-a&b", "'=1+1", "'@<i>_ n")
    close(sheet.iloc[:, 2:], awkward.to_frame(), rtol=1e-14)
    latex = written("tex").read_text("utf-8")
    assert r"a\_b \& 5\% \$x\$ \textbackslash{}input\{c\}\textless{}/b" in latex
    assert r"{[}d](e) *f* \textbar{} \textasciigrave{}g" in latex


def test_control_characters_are_written_out(tmp_path):
    table = lk.table({"a\x1b[2J\nb": lk.fit("y ~ g", ROWS.replace({"g": {"a": "a\x00"}}))})
    table.save(tmp_path / "table.docx")
    assert r"a\x1b[2J\nb" in str(table)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"per": {"x": 10}}, "For a curve, list its values in at"),
        ({"per": {"z": 0}}, "not zero"),
        ({"labels": {"G": "Ward"}}, "not in the table. Did you mean 'g'"),
        ({"per": 10}, "dictionary"),
        ({"at": {"g": ["a", "b"]}}, "no fit has as a number"),
        ({"at": {"x": [50]}}, "a reference, and then"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        lk.table(lk.fit("y ~ rcs(x, 3) + z + g", ROWS), **options)


def test_what_cannot_be_tabulated_or_written_is_named(awkward, monkeypatch, tmp_path):
    fit = lk.fit("y ~ z", ROWS)
    for given, crude, cause in [
        (ROWS, False, "got DataFrame"),
        ({}, False, "got dict"),
        ([fit, fit], True, "one fit"),
        (lk.fit("y ~ 1", ROWS), False, "no odds ratio"),
    ]:
        with pytest.raises(ValueError, match=cause):
            lk.table(given, crude=crude)
    with pytest.raises(ValueError, match=r"must end in \.docx"):
        awkward.save(tmp_path / "table.pdf")
    monkeypatch.setattr(tables, "find_spec", lambda _: None)
    with pytest.raises(ValueError, match=r"logitkit\[docx\]"):
        awkward.save(tmp_path / "table.docx")
    assert not list(tmp_path.iterdir())


def test_the_command_writes_the_table(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ROWS[["y", "z", "g"]].to_csv("rows.csv", index=False)

    def run(*flags):
        with pytest.raises(SystemExit) as ended:
            main(["fit", "rows.csv", "--target", "y", *flags])
        return ended.value.code, " ".join(capsys.readouterr().err.split())

    assert run("--table", "table.csv", "--crude") == (0, "Wrote the table to table.csv.")
    close(
        pd.read_csv("table.csv").iloc[:, 2:],
        lk.table(lk.fit("y ~ z + g", ROWS), crude=True).to_frame(),
    )
    for flags, cause in [
        (["--table", "rows.csv"], "it is the input"),
        (["--table", "table.xlsx"], "must end in"),
        (["--table", "a.html", "--report", "a.html"], "--report and --table both name"),
        (["--crude"], "needs --table"),
    ]:
        code, said = run(*flags)
        assert code
        assert cause in said


def ratio_of(fit, variable, level, **options):
    return lk.table(fit, **options).to_frame().loc[(variable, level), RATIOS]


@pytest.mark.parametrize("terms", ["flag", "flag + z", "flag * z"])
def test_gaps_are_compared_with_the_reference(terms):
    rows = ROWS.assign(flag=ROWS.flag.where(ROWS.index % 4 > 0))
    fit = lk.fit(f"y ~ {terms}", rows, missing="indicator")
    seen = rows.dropna()
    gap, zero = (fit.predict_interval(seen.assign(flag=own)).link for own in (np.nan, 0))
    close(ratio_of(fit, "flag", "(missing)").odds_ratio, np.exp((gap - zero).mean()))


def test_the_gaps_of_a_number_are_compared_with_its_reference_or_its_mean():
    fit = lk.fit("y ~ z", ROWS.assign(z=ROWS.z.where(ROWS.index % 4 > 0)), missing="indicator")
    gap, two = fit.predict_interval(pd.DataFrame({"z": [np.nan, 2]})).link
    close(ratio_of(fit, "z", "(missing)", at={"z": [2, 0]}).odds_ratio, np.exp(gap - two))
    assert "Rows that lack z are compared with rows at its mean" in str(lk.table(fit))


def test_a_ratio_that_an_aliased_column_has_changed_is_not_shown():
    with pytest.warns(lk.AliasingWarning):
        fit = lk.fit("y ~ treated + g + z", ROWS.assign(treated=1 * (ROWS.g != "a")))
    ratios = lk.table(fit).to_frame().odds_ratio
    assert [*ratios[ratios.isna()].index] == [("treated", "1"), ("g", "b"), ("g", "c")]
    assert "treated, g is not estimable" in str(lk.table(fit))


def test_an_infinite_ratio_is_explained():
    with pytest.warns(lk.SeparationWarning):
        fit = lk.fit("y ~ sure + z", ROWS.assign(sure=ROWS.y * (ROWS.z > 1)), firth=False)
    assert re.search(r"(?s)Infinite.*separated, so a ratio of sure", str(lk.table(fit)))


def test_a_ratio_that_is_not_averaged_says_where_it_holds(tmp_path):
    lk.fit("y ~ center(x) * g", ROWS).save(tmp_path / "model.json")
    loaded = lk.load(tmp_path / "model.json")
    assert [*loaded.forest_table().index[:2]] == [
        ("x", "per 1, at g = a"),
        ("g", "b vs a, at center(x) = 0"),
    ]
    assert "A ratio of x holds only at g = a" in str(lk.table(loaded))


@pytest.mark.parametrize("term", ["x", "rcs(x, 3)"])
def test_a_variable_that_is_only_in_an_interaction_has_its_ratio(term):
    fit = lk.fit(f"y ~ g + g:{term}", ROWS)
    expected = fit.odds_ratios(of="x", at=60, reference=40)[RATIOS].iloc[0]
    close(ratio_of(fit, "x", "60", at={"x": [40, 60]}), expected)


def test_an_interaction_follows_per_and_labels():
    plain, scaled = (lk.fit(f"y ~ {term} * flag", ROWS) for term in ("x", "scale(x)"))
    tables = [lk.table(fit, per={"x": 10}, labels={"x": "Age"}) for fit in (plain, scaled)]
    assert str(tables[0]) == str(tables[1])
    assert "Age \N{MULTIPLICATION SIGN} flag (per 10" in str(tables[1])
    assert "ratios of Age, flag" in str(tables[1])


def test_typed_values_keep_their_digits():
    table = lk.table(lk.fit("y ~ ns(x, knots=50)", ROWS), at={"x": [49.95, 40.25, 60]})
    assert [*table.to_frame().index.get_level_values("level")] == ["49.95", "40.25", "60"]
    assert f"300 observations with {ROWS.y.sum()} events" in str(table)


def test_latex_wraps_long_titles_and_names(tmp_path):
    fit, long = lk.fit("y ~ z", ROWS), "word " * 12
    lk.table({long: fit}, labels={"z": long}).save(tmp_path / "table.tex")
    assert (tmp_path / "table.tex").read_text(encoding="utf-8").count(r"\parbox") == 2


def test_a_crowded_forest_keeps_curves_whole():
    from logitkit.plots.forest import Forest

    rows = repeat(ROWS).assign(many=lambda own: own.index % 60)
    drawn = Forest.of(lk.fit("y ~ rcs(x, 4) + C(many)", rows).forest_table()).rows
    assert (len(drawn), drawn.is_curve.sum()) == (40, 5)


def test_a_summary_has_no_ratio_for_a_splines_columns():
    lines = str(lk.fit("k ~ ns(x, 2) + z", ROWS).summary()).splitlines()
    cells = [len(line.split()) for line in lines if line[:2] in ("ns", "z ")]
    assert cells == [5, 5, 7] * 2
