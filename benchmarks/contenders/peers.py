"""The peers, each given our objective in its own terms and the input form that suits it."""

import os
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.contenders import (
    FOLD_SEED,
    FOLDS,
    Contender,
    Package,
    formula_and_table,
    read_estimator,
    read_path_with_refit,
    search_grid,
)
from benchmarks.handover import Answer, Data, Runner

# High enough that the tolerance or the time limit ends a fit, never the count.
MAX_ITER = 10_000
CORES = len(os.sched_getaffinity(0))


def _scikit_learn_style(estimator: Any, data: Data, **options: Any) -> Runner:
    X = data.X_by_row()
    options |= {"C": data.C, "l1_ratio": data.l1_ratio, "max_iter": MAX_ITER}
    return Runner(lambda tol: estimator(tol=tol, **options).fit(X, data.y), read_estimator)


def _scikit_learn(solver: str, data: Data) -> Runner:
    from sklearn.linear_model import LogisticRegression

    return _scikit_learn_style(LogisticRegression, data, solver=solver)


def _scikit_learn_default(data: Data) -> Runner:
    from sklearn.linear_model import LogisticRegression

    X = data.X_by_row()
    return Runner(lambda _: LogisticRegression(C=data.C).fit(X, data.y), read_estimator)


def _scikit_learn_grid(data: Data, **options: Any) -> Runner:
    from sklearn.linear_model import LogisticRegressionCV

    return search_grid(LogisticRegressionCV, data, **options)


def _liblinear(data: Data) -> Runner:
    from sklearn.linear_model import LogisticRegression

    # liblinear penalises the intercept. A large constant column makes that negligible, but slows
    # the L2 solver, which needs less of it because its penalty falls with the square.
    options = {"intercept_scaling": 1000 if data.l1_ratio else 10, "random_state": 0}
    return _scikit_learn_style(LogisticRegression, data, solver="liblinear", **options)


def _intelex(data: Data) -> Runner:
    from sklearnex.linear_model import LogisticRegression

    return _scikit_learn_style(LogisticRegression, data)


def _glum(data: Data) -> Runner:
    from glum import GeneralizedLinearRegressor

    X = data.frame() if data.levels else data.X_by_column()
    all_levels = X.shape[1] + sum(len(levels) - 1 for levels in data.levels.values())
    model = partial(
        GeneralizedLinearRegressor,
        family="binomial",
        alpha=float(data.alphas[0]),
        l1_ratio=data.l1_ratio,
        drop_first=all_levels > data.columns,
        max_iter=MAX_ITER,
    )
    y = data.y.astype(np.float64 if data.levels else X.dtype)
    return Runner(lambda tol: model(gradient_tol=tol).fit(X, y), read_estimator)


def _in_float64(peer: Contender) -> Contender:
    """The same peer on a float64 copy, as single precision may keep it from the optimum."""

    def prepare(data: Data) -> Runner:
        data.X = data.X.astype(np.float64)
        return peer.prepare(data)

    return replace(peer, name=f"{peer.name} on a float64 copy", prepare=prepare)


def _statsmodels(data: Data) -> Runner:
    from statsmodels.discrete.discrete_model import Logit

    X, y = np.column_stack([np.ones(data.rows), data.X]), data.y.astype(np.float64)
    return Runner(
        lambda tol: Logit(y, X).fit(tol=tol, maxiter=MAX_ITER, disp=False),
        lambda result: Answer([[result.params[1:]]], [result.params[:1]]),
    )


def _statsmodels_formula(data: Data) -> Runner:
    from statsmodels.formula.api import logit

    formula, table = formula_and_table(data.frame(), data.y)

    def fit(_: None) -> tuple[Any, Any, Any]:
        result = logit(formula, table).fit(disp=False)
        return result, result.params, result.bse

    def read(outcome: tuple[Any, Any, Any]) -> Answer:
        converged = outcome[0].mle_retvals["converged"]
        return Answer(note="converged" if converged else "did not converge")

    return Runner(fit, read)


def _skglm(data: Data) -> Runner:
    from skglm import SparseLogisticRegression

    X = data.X_by_column()
    model = partial(
        SparseLogisticRegression, alpha=data.alphas[0], l1_ratio=data.l1_ratio, max_iter=MAX_ITER
    )
    return Runner(lambda tol: model(tol=tol).fit(X, data.y), read_estimator)


def _adelie_matrix(data: Data, threads: int) -> Any:
    import adelie

    X = data.X_by_column()
    wrap = adelie.matrix.sparse if sparse.issparse(X) else adelie.matrix.dense
    return wrap(X, method="naive", n_threads=threads)


def _adelie_options(data: Data, tol: float, threads: int) -> dict[str, Any]:
    import adelie

    return {
        "glm": adelie.glm.binomial(data.y.astype(np.float64)),
        "alpha": data.l1_ratio,
        "tol": tol,
        "irls_tol": tol,
        "early_exit": False,
        "progress_bar": False,
        "n_threads": threads,
    }


def _read_adelie(state: Any, steps: int) -> Answer:
    if len(state.lmdas) < len(state.lmda_path):
        raise RuntimeError("adelie stopped before the end of the path")
    return Answer(state.betas[-steps:].toarray()[:, None, :], state.intercepts[-steps:, None])


def _adelie_approaches(data: Data) -> Any:
    """Per penalty, a short path to it: on wide data that is much faster than a single fit."""
    zeroing = np.abs(data.X.T @ (data.y - data.y.mean())).max() / data.rows
    return np.geomspace(data.alphas, zeroing, 8 if data.columns > data.rows else 1, axis=1)


def _adelie(data: Data, threads: int = CORES) -> Runner:
    from adelie import grpnet

    X, steps = _adelie_matrix(data, threads), len(data.Cs)
    alphas = data.alphas if steps > 1 else _adelie_approaches(data)[0]
    return Runner(
        lambda tol: grpnet(X, lmda_path=alphas, **_adelie_options(data, tol, threads)),
        partial(_read_adelie, steps=steps),
    )


def _adelie_cross_validation(data: Data) -> Runner:
    from adelie import cv_grpnet, grpnet

    X, path = _adelie_matrix(data, CORES), _adelie(data)
    grid = {"min_ratio": data.Cs[0] / data.C, "lmda_path_size": len(data.Cs)}
    approaches = _adelie_approaches(data)

    def fit(tol: float) -> tuple[float, float, Any]:
        options = _adelie_options(data, tol, CORES)
        best = cv_grpnet(X, n_folds=FOLDS, seed=FOLD_SEED, **grid, **options).best_idx
        return tol, data.Cs[best], grpnet(X, lmda_path=approaches[best], **options)

    def read(outcome: tuple[float, float, Any]) -> Answer:
        tol, chosen, refit = outcome
        whole = path.read(path.fit(tol))
        return read_path_with_refit(whole, _read_adelie(refit, steps=1), data.Cs, chosen)

    return Runner(fit, read)


_SCIKIT_LEARN = Package("scikit-learn", "peers", "sklearn.linear_model")
_STATSMODELS = Package("statsmodels", "peers", "statsmodels.formula.api")
_ADELIE = Package("adelie", "adelie", "adelie")


def _solver(solver: str, digits: int) -> Contender:
    prepare = partial(_scikit_learn, solver)
    return Contender(f"scikit-learn {solver}", _SCIKIT_LEARN, prepare, digits)


LBFGS = _solver("lbfgs", 5)
NEWTON_CG = _solver("newton-cg", 5)
NEWTON_CHOLESKY = _solver("newton-cholesky", 3)
LIBLINEAR = Contender("scikit-learn liblinear", _SCIKIT_LEARN, _liblinear, 4)
INTELEX = Contender("scikit-learn-intelex", Package("scikit-learn-intelex", "intelex"), _intelex, 1)
GLUM = Contender("glum", Package("glum", "peers", "glum"), _glum, 3)
GLUM_FLOAT64, INTELEX_FLOAT64, NEWTON_CG_FLOAT64 = map(_in_float64, (GLUM, INTELEX, NEWTON_CG))
DEFAULT = Contender("scikit-learn's default", _SCIKIT_LEARN, _scikit_learn_default, rehearses=True)
DEFAULT_GRID = replace(DEFAULT, prepare=_scikit_learn_grid, rehearses=False)
NEWTON_CG_GRID = _in_float64(
    replace(
        NEWTON_CG,
        prepare=partial(_scikit_learn_grid, solver="newton-cg", max_iter=MAX_ITER),
        digits=8,
    )
)
STATSMODELS = Contender("statsmodels", _STATSMODELS, _statsmodels, 1)
STATSMODELS_FORMULA = Contender("statsmodels formula", _STATSMODELS, _statsmodels_formula)
SKGLM = Contender("skglm", Package("skglm", "peers"), _skglm, 6, rehearses=True)
ADELIE = Contender("adelie", _ADELIE, _adelie, 9)
# Its threads can cost more than they save, above all on sparse columns.
ADELIE_ONE_THREAD = Contender("adelie on one thread", _ADELIE, partial(_adelie, threads=1), 7)
ADELIE_CROSS_VALIDATION = Contender("adelie", _ADELIE, _adelie_cross_validation, 10)
