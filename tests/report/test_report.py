import re
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics

import logitkit as lk

rng = np.random.default_rng(2)
ROWS = pd.DataFrame({"x": rng.normal(size=300), "g": rng.choice(list("abc"), 300)})
LATENT = ROWS.x + (ROWS.g == "c") + rng.logistic(size=300)
ROWS["y"], ROWS["w"] = np.where(LATENT > 0.5, "yes", "no"), rng.integers(1, 4, 300)
ROWS["k"] = pd.cut(LATENT, [-99, -1, 1, 99], labels=["low", "mid", "high"]).astype(str)
TRAIN, TEST = ROWS[:200], ROWS[200:]
SEPARATED = ROWS[:60].assign(y=ROWS.y.where(ROWS.g != "c", "yes"))


class Page:
    """Parsing as XML also proves that every tag is closed and all text escaped."""

    def __init__(self, path):
        self.source = path.read_text(encoding="utf-8")
        self.root = ElementTree.fromstring(re.sub(r"<meta[^>]*>|xlink:", "", self.source))
        self.text = " ".join(self.root.find("body").itertext())
        self.figures = [svg.get("aria-label") for svg in self.root.iter("svg")]
        self.left_out = " ".join(p.text for p in self.root.findall(".//p[@class='left-out']"))
        self.tiles = {d[0].text: d[1].text for d in self.root.findall(".//dl[@class='tiles']/div")}

    def table(self, first_heading):
        tables = [
            [[c.text or "" for c in row] for row in t.iter("tr")] for t in self.root.iter("table")
        ]
        parts = [pd.DataFrame(t[1:], columns=t[0]) for t in tables if t[0][0] == first_heading]
        return pd.concat(parts).set_index(first_heading)


@pytest.fixture
def report(tmp_path):
    def report(fit, **options):
        fit.report(tmp_path / "report.html", **options)
        return Page(tmp_path / "report.html")

    return report


def numbers(cells):
    return cells.str.replace(",", "").astype(float).to_numpy()


def test_held_out_figures_equal_scikit_learns(report):
    fit, test = lk.fit("y ~ x + g", TRAIN, weights="w"), TEST.copy()
    test.loc[200, "x"], test.loc[201, "y"] = np.nan, None
    with pytest.warns(lk.DataWarning, match="'x' is missing"):
        page = report(fit, test=test)
    assert "Held out" in page.text
    assert "In sample" not in page.text
    assert "Skipped 2 rows" in page.text
    y, p, w = TEST.y[2:] == "yes", fit.predict_proba(TEST[2:])["yes"], TEST.w[2:]
    assert page.tiles["AUC"] == f"{metrics.roc_auc_score(y, p, sample_weight=w):.3f}"
    assert page.tiles["Log loss"] == f"{metrics.log_loss(y, p, sample_weight=w):.3f}"
    gaps = []
    for threshold, row in page.table("Threshold").iterrows():
        counts = metrics.confusion_matrix(y, p >= float(threshold), sample_weight=w)
        shown = numbers(row[["True neg.", "False pos.", "False neg.", "True pos."]])
        assert shown.tolist() == counts.ravel().tolist()
        gaps.append(np.diff(counts[:, 1] / counts.sum(axis=1))[0])
    alarms, hits, _ = metrics.roc_curve(y, p, sample_weight=w)
    assert max(gaps) == pytest.approx((hits - alarms).max())
    shown = page.table("Term")[["Odds ratio", "95% lower", "95% upper"]].apply(numbers)
    np.testing.assert_allclose(shown, fit.odds_ratios(), rtol=5e-4)
    assert not page.left_out
    assert len(set(page.figures)) == 11


def test_the_training_rows_are_never_called_held_out(report):
    page = report(lk.fit("y ~ x", TRAIN, C=1.0), test=TRAIN[::-1])
    assert "In sample" in page.text
    assert "Held out" not in page.text
    assert list(page.table("Term").columns) == ["Odds ratio", "Coef"]
    assert "No influence measures" in page.left_out
    assert "95% interval" not in page.text


def test_labels_stay_text_and_the_page_stands_alone(report):
    labels = {"a": "_first", "b": "</svg><script>", "c": "北京 $5 $"}
    rows = ROWS.replace({"g": labels, "y": {"yes": "违约'\"&", "no": "$\\x{$"}})
    rows = rows.rename(columns={"x": '"><img src=x>\x1b', "y": "</title>"})
    settings = {"text.usetex": True, "svg.fonttype": "path"}
    with mpl.rc_context(settings):
        page = report(lk.fit("`</title>` ~ . - w - k", rows))
        assert {name: mpl.rcParams[name] for name in settings} == settings
    drawn = {text.text for text in page.root.iter("text")}
    assert drawn >= {*labels.values(), "违约'\"&", "$\\x{$"}
    assert any(text.startswith('"><img src=x>\\x1b: IQR') for text in drawn if text)
    assert not re.search(r"<script|<img|<link|https?:|@import|\x1b", page.source)
    ids = [element.get("id") for element in page.root.iter() if element.get("id")]
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:href="|url\()([^")]*)', page.source)) <= {f"#{name}" for name in ids}


@pytest.mark.parametrize("index", ["name", "account"])
def test_identifiers_stay_out(report, index):
    rows = ROWS.assign(name=[f"SECRET{i}" for i in range(300)], account=range(7654000, 7654300))
    rows = rows.assign(SECRETS=1, firm=[f"SECRET{i % 30}" for i in range(300)]).set_index(index)
    fit = lk.fit("y ~ x", rows, cluster="firm")
    page = report(fit)
    assert not re.search("SECRET|7,?654,?[0-9]{3}", page.source)
    worst = np.argsort(-fit.influence()["cooks_distance"].to_numpy())[:10]
    assert numbers(page.table("Row").index).tolist() == (worst + 1).tolist()


def test_row_numbers_count_the_dropped_rows_too(report):
    rows = ROWS.copy()
    rows.loc[:4, "x"], rows.loc[99, ["x", "y"]] = np.nan, [9.0, "no"]
    with pytest.warns(lk.DataWarning, match="Dropped 5 of"):
        fit = lk.fit("y ~ x", rows)
    listed = report(fit).table("Row")
    assert (listed.index[0], listed["x"].iloc[0], listed["y"].iloc[0]) == ("100", "9", "no")


def test_a_loaded_fit_gives_the_same_page_or_says_what_it_lacks(report, tmp_path):
    fit = lk.fit("y ~ x", TRAIN)
    fit.save(tmp_path / "model.json")
    loaded = lk.load(tmp_path / "model.json")
    assert report(loaded, data=TRAIN).text == report(fit).text
    page = report(loaded)
    assert page.left_out.count("data=") == 3
    with pytest.raises(ValueError, match="the rows that the model was fitted to"):
        loaded.report(tmp_path / "report.html", data=TEST)
    assert Page(tmp_path / "report.html").source == page.source
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.json", "report.html"]


@pytest.mark.parametrize("firth", ["auto", False])
def test_separation_comes_first(report, firth):
    with pytest.warns(lk.SeparationWarning):
        fit = lk.fit("y ~ g", SEPARATED, firth=firth)
    page = report(fit)
    assert page.root.find(".//main/p").text == fit.diagnoses[0]
    row = page.table("Term").loc["g[T.c]"]
    if firth:
        assert row["95% lower"].endswith("*")
        assert not page.left_out
    else:
        assert (row["Odds ratio"], row["p"]) == ("inf", "")
        assert page.left_out.count("some coefficients are infinite") == 2


def test_each_class_of_a_multinomial_fit(report):
    fit = lk.fit("k ~ x", TRAIN)
    page = report(fit, test=TEST)
    for label, p in fit.predict_proba(TEST).items():
        row, y = page.table("Class").loc[label], TEST.k == label
        assert row["AP"] == f"{metrics.average_precision_score(y, p):.3f}"
        assert row["Recall"] == f"{metrics.recall_score(y, fit.predict(TEST) == label):.1%}"
    assert "No threshold table" in page.left_out


def test_an_ordinal_fit_keeps_its_order_and_shows_its_thresholds(report):
    fit = lk.fit("k ~ x", TRAIN, order=["low", "mid", "high"])
    page = report(fit, test=TEST)
    terms, classes = page.table("Term"), page.table("Class")
    np.testing.assert_allclose(numbers(terms["Coef"]), [*fit.coef, *fit.thresholds], rtol=5e-4)
    assert terms["Odds ratio"].notna().tolist() == [True, False, False]
    assert list(classes.index) == ["low", "mid", "high"]
    for label, p in fit.predict_proba(TEST).items():
        assert classes.loc[label, "AUC"] == f"{metrics.roc_auc_score(TEST.k == label, p):.3f}"
    assert "Effect of x" in page.figures
    assert len(page.table("Row")) == 10


def test_a_conditional_fit_is_evaluated_within_strata_of_one_event(report):
    rows = ROWS.assign(person=[f"SECRET{i // 3}" for i in range(300)])
    fit = lk.fit("y ~ x", rows, strata="person", positive="no")
    with pytest.warns(lk.DataWarning, match="186 rows in strata"):
        page = report(fit, test=rows)
    evaluated = rows[(rows.y == "no").groupby(rows.person).transform("sum") == 1]
    odds = np.exp(fit.coef["x"] * evaluated.x)
    p = odds / odds.groupby(evaluated.person).transform("sum")
    assert page.tiles["Log loss"] == f"{metrics.log_loss(evaluated.y == 'no', p):.3f}"
    assert f"Skipped {300 - len(evaluated)} rows" in page.text
    assert "In sample" in page.text
    assert page.left_out.count("for a conditional fit") == 3
    assert "SECRET" not in page.source
    one_stratum = report(fit, test=rows.assign(person="all"))
    assert "300 rows in strata that do not have one event" in one_stratum.left_out


def test_one_outcome_and_no_variables(report):
    page = report(lk.fit("y ~ 1", TRAIN), test=TEST[TEST.y == "no"])
    for reason in ("No forest plot", "No ROC curve", "No threshold", "has no variables"):
        assert reason in page.left_out
    assert page.tiles["AUC"] == "n/a"


def test_what_is_capped_is_said(report, monkeypatch):
    monkeypatch.setattr("logitkit.report.model.MOST_EFFECTS", 2)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(2500, 4)), columns=list("abcd"))
    rows["g"] = rng.integers(0, 20, 2500).astype(str)
    rows["y"] = [f"c{k:.0f}" for k in (3 * rows.c + rng.normal(size=2500)).clip(-7, 7) + 7]
    fit = lk.fit("y ~ .", rows, C=1.0)
    page = report(fit)
    assert len(page.table("Term")) == 300
    assert "Effect of c" in page.figures
    for cap in ("out of 350", "40 ratios", "8 of 15 classes", "2 of 5 variables", "2,000 rows"):
        assert cap in page.text
    assert "commonest 12 of 20 levels" in page.text
    assert page.tiles["Log loss"] == f"{fit.evaluate(rows).log_loss:.3f}"
    assert len(page.source) < 600_000


def test_a_fit_to_a_sparse_matrix(report):
    X = sparse.csr_array(ROWS[["x"]].to_numpy())
    page = report(lk.LogisticRegression(C=np.inf).fit(X, ROWS.y).infer(X, ROWS.y))
    assert "sparse matrix" in page.left_out
    assert len(page.table("Row")) == 10
