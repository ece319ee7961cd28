"""A filter on the result reaches the table, so that only its rows are scored."""

import json

import pytest

import logitkit as lk

FORMULAS = ["y ~ x + g", "kind ~ bs(x, df=5) * h + poly(z, 12)"]


def plan_of(engine, train, fit, explain):
    engine.load(train.assign(id=train.index, v1=0), "indexed")
    engine.connection.execute("CREATE INDEX by_id ON indexed (id)")
    engine.connection.execute(f"CREATE TEMP VIEW scored AS {fit.to_sql('indexed', engine.name)}")
    query = "SELECT * FROM scored WHERE id = 7"
    found = engine.query(query).iloc[:, -len(fit.classes) :].astype(float)
    assert found.to_numpy() == pytest.approx(fit.predict_proba(train.loc[[7]]).to_numpy())
    plan = engine.query(f"{explain} {query}").iloc[:, -1].tolist()
    engine.connection.execute("DROP VIEW scored")
    return plan


def nodes(node, children):
    yield node
    for child in node.get(children, ()):
        yield from nodes(child, children)


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_filter_comes_before_the_scoring(engine, train, formula):
    fit = lk.fit(formula, train)
    if engine.name == "sqlite":
        plan = plan_of(engine, train, fit, "EXPLAIN QUERY PLAN")
        assert [line for line in plan if "logitkit_row" in line] == [
            "SEARCH logitkit_row USING INDEX by_id (id=?)"
        ]
    elif engine.name == "postgres":
        engine.connection.execute("SET enable_seqscan = off")
        (plan,) = plan_of(engine, train, fit, "EXPLAIN (ANALYZE, FORMAT JSON)")
        steps = list(nodes(plan[0]["Plan"], "Plans"))
        assert "by_id" in [step.get("Index Name") for step in steps]
        assert {step["Actual Rows"] * step["Actual Loops"] for step in steps} == {1}
    else:
        (plan,) = plan_of(engine, train, fit, "EXPLAIN (FORMAT JSON)")
        *_, above, scan = nodes(json.loads(plan)[0], "children")
        assert above["name"].strip() == "FILTER" or "Filters" in scan["extra_info"]
