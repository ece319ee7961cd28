import logitkit as lk


def test_C_cv_saves_the_model_that_python_chooses(run, loans):
    outcome = run("fit loans.csv --target bad --C cv --output model.json")
    assert outcome.status == 0
    assert "cross-validation" in outcome.out
    saved = lk.load("model.json")
    assert saved.coef.equals(lk.fit(saved.formula, "loans.csv", C="cv").coef)


def test_C_must_be_a_number_or_cv(run, loans):
    run("fit loans.csv --target bad --C auto").refused("number or cv")
