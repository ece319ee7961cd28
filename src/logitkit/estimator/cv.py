"""`LogisticRegressionCV`, which chooses the penalty by k-fold cross-validation."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from logitkit.arrays import Floats
from logitkit.diagnoses import ConvergenceWarning, DataWarning
from logitkit.estimator.alignment import check_pairing
from logitkit.estimator.base import Classifier, make_ignored_warning, warn
from logitkit.estimator.folds import FoldProblems, GridResults, search_folds
from logitkit.estimator.path import check_grid, is_penalised
from logitkit.estimator.scorers import WithOffset, apply_scorer, check_scorer, score_fold
from logitkit.estimator.selection import check_selector
from logitkit.estimator.targets import expand_classes, label_array
from logitkit.estimator.training import TrainingSet
from logitkit.estimator.validation import require_flag, require_in_memory
from logitkit.fitting.fit import fit
from logitkit.fitting.path import choose, choose_grid
from logitkit.fitting.settings import DEFAULT_MAX_ITER, Settings
from logitkit.model.progress import show_progress


class LogisticRegressionCV(Classifier):
    """`LogisticRegression` with C and `l1_ratio` chosen by cross-validation.

    Parameters
    ----------
    Cs : int or list of floats, default=30
        The values to try, or how many to pick from the data.
    l1_ratios : list of floats, optional
        The lasso's shares to try. By default 0, which is the ridge.
    cv : int, splitter or list of (train, test), optional
        By default five stratified folds, which keep any `groups` whole.
    scoring : str or callable, optional
        A scikit-learn scorer. By default, the negative log loss.
    refit : bool, default=True
        Fit all the rows at the chosen values. Otherwise average each fold's best fit.
    one_standard_error : bool, default=False
        Choose the smallest C whose score is within a standard error of the best.
    use_legacy_attributes : bool, default=False
        Only False is accepted: the attributes have the shapes of scikit-learn 1.10.
    penalty, fit_intercept, solver, tol, max_iter, class_weight, standardize, penalty_factor, bounds
        As in `LogisticRegression`.
    dual, n_jobs, verbose, intercept_scaling, random_state
        Accepted, as scikit-learn does, and without effect.

    Attributes
    ----------
    C_, l1_ratio_ : float
        The chosen values, out of `Cs_` and `l1_ratios_`.
    scores_, n_iter_ : array of shape (folds, l1_ratios, Cs)
        A fold that cannot be scored has NaN.
    coefs_paths_ : array of shape (folds, l1_ratios, Cs, rows of coef_, columns + fit_intercept)
        The intercept comes last. A class that a fold was not trained on has NaN.
    classes_, coef_, intercept_, terms_, column_importances_, n_features_in_, feature_names_in_
        As in `LogisticRegression`.
    """

    __module__ = "logitkit"  # what pickles name, wherever the class lives

    # Under metadata routing, groups arrive unasked, as they do at scikit-learn's splitters.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        *,
        Cs: Any = 30,
        l1_ratios: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: Any = None,
        solver: str = "auto",
        tol: float | None = None,
        max_iter: int = DEFAULT_MAX_ITER,
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool = False,
        standardize: bool = False,
        penalty_factor: Any = None,
        bounds: tuple[Any, Any] | None = None,
        one_standard_error: bool = False,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.one_standard_error = one_standard_error

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, *, groups: Any = None
    ) -> Self:
        """Choose C and `l1_ratio`, and fit. The arguments are those of `LogisticRegression.fit`.

        `sample_weight` also weights the held-out scores. `groups` has a label per row, for the
        splitter.
        """
        require_in_memory(X, "LogisticRegressionCV")
        if self.use_legacy_attributes is not False:
            raise ValueError(
                f"use_legacy_attributes must be False; got {self.use_legacy_attributes!r}. Leave "
                "it out. C_ is then one number, and scores_ and coefs_paths_ are arrays indexed by "
                "fold, l1_ratio and C, not dicts by class."
            )
        for name in ("refit", "one_standard_error"):
            require_flag(name, getattr(self, name))
        scorer = None if self.scoring in (None, "neg_log_loss") else check_scorer(self.scoring)
        wanted, ratios = check_grid(self.Cs), self._ratios()
        candidates = [self._settings_at(1.0, ratio) for ratio in ratios.tolist()]
        check_pairing(X=X, y=y, sample_weight=sample_weight, offset=offset, groups=groups)
        training = TrainingSet.of(
            X, y, sample_weight, offset, self.class_weight, self.fit_intercept, is_penalised(wanted)
        )
        check_selector(training.encoder)
        problem, classes = training.problem, training.classes
        # A row that is only ever held out is in no fit, so look for NaN and infinity now.
        problem.without_absent_rows().require_finite()
        folds = FoldProblems(
            training, len(label_array(y, "y")), sample_weight, self.class_weight == "balanced"
        )
        splits = folds.split(self.cv, X, y, groups)
        if classes.is_single:
            return self._store_constant(X, training, offset, len(splits), wanted, ratios)
        Cs = choose_grid(problem, candidates, wanted) if isinstance(wanted, int) else wanted
        search = search_folds(folds, splits, candidates, Cs)
        if scorer is not None:
            for fold, scores, coefs in zip(splits, search.scores, search.coefs, strict=True):
                if fold.has_class.sum() > 1 and len(fold.test):
                    scores[:] = score_fold(scorer, coefs, training, folds, fold, X, offset)

        ratio, step = choose(-search.scores, Cs, self.one_standard_error)
        optimum = None
        if self.refit:
            C, l1_ratio = Cs[step], ratios[ratio]
            with show_progress():
                optimum = fit(problem, replace(candidates[ratio], C=float(C)))
            coef, found = optimum.least_norm_coef, training.diagnose(optimum)
            # Aliasing or separation that only a fold has says nothing of the model.
            found += [f for f in search.warnings if isinstance(f, ConvergenceWarning | DataWarning)]
        else:
            coef, C, l1_ratio = self._average(search, Cs, ratios, (ratio, step))
            found = search.warnings
            if np.isinf(C):
                # Only to learn which new rows have no score.
                optimum = fit(problem, replace(candidates[ratio], C=np.inf))
        if self.l1_ratios is not None and not np.isin(self.l1_ratios, [0, *ratios]).all():
            found.append(make_ignored_warning(self.penalty, "l1_ratios", self.l1_ratios))
        self._store_fit(X, training, coef, offset, optimum)
        self.Cs_, self.l1_ratios_ = Cs, ratios
        search = search._replace(coefs=expand_classes(search.coefs, classes.present))
        self._store_grid(search, float(C), float(l1_ratio))
        for warning in {str(own): own for own in (*classes.diagnose(), *found)}.values():
            warn(warning)
        return self

    def _store_constant(
        self,
        X: Any,
        training: TrainingSet,
        offset: Any,
        folds: int,
        Cs: int | Floats,
        ratios: Floats,
    ) -> Self:
        """Store the model for weights that leave one class, where no fold can be scored."""
        self._store_fit(X, training, training.constant_coef(), offset)
        self.Cs_, self.l1_ratios_ = np.ones(1) if isinstance(Cs, int) else Cs, ratios
        shape = folds, len(ratios), len(self.Cs_)
        coefs = np.full((*shape, len(self.coef_), self.coef_.shape[1] + self.fit_intercept), np.nan)
        search = GridResults(np.full(shape, np.nan), coefs, np.zeros(shape, np.int32), [])
        self._store_grid(search, float(self.Cs_.min()), float(ratios[0]))
        for warning in training.classes.diagnose():
            warn(warning)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The score that `scoring` names, or the accuracy if it is None."""
        if self.scoring is None:
            return super().score(X, y, sample_weight, offset)
        require_in_memory(X, "a score other than the accuracy")
        check_pairing(X=X, y=y, sample_weight=sample_weight)
        return apply_scorer(
            check_scorer(self.scoring), WithOffset.of(self, offset), X, y, sample_weight
        )

    def _ratios(self) -> Floats:
        if self.penalty not in ("deprecated", "l1", "l2", "elasticnet"):
            raise ValueError(f"penalty must be 'l1', 'l2' or 'elasticnet'; got {self.penalty!r}.")
        if self.penalty == "elasticnet" and self.l1_ratios is None:
            raise ValueError("penalty='elasticnet' needs l1_ratios.")
        if self.penalty in ("l1", "l2") or self.l1_ratios is None:
            return np.array([float(self.penalty == "l1")])
        ratios = np.asarray(self.l1_ratios)
        is_list = ratios.ndim == 1 and len(ratios) and ratios.dtype.kind in "iuf"
        if not (is_list and ((ratios >= 0) & (ratios <= 1)).all()):
            raise ValueError(f"l1_ratios must list numbers from 0 to 1; got {self.l1_ratios!r}.")
        return ratios.astype(np.float64)

    def _settings(self) -> Settings:
        check_is_fitted(self)
        return self._settings_at(self.C_, self.l1_ratio_)

    def _settings_at(self, C: float, l1_ratio: float) -> Settings:
        return Settings(
            C=C,
            l1_ratio=l1_ratio,
            standardize=self.standardize,
            penalty_factor=self.penalty_factor,
            bounds=self.bounds,
            solver=self.solver,
            tol=self.tol,
            max_iter=self.max_iter,
        )

    def _average(
        self, search: GridResults, Cs: Floats, ratios: Floats, overall: tuple[int, int]
    ) -> tuple[Floats, Any, Any]:
        """The means of the folds' best coefficients, C and l1_ratio."""
        bests = [
            (fold, *(overall if self.one_standard_error else choose(-scores[None], Cs)))
            for fold, scores in enumerate(search.scores)
            if not (np.isnan(scores).any() or np.isnan(search.coefs[fold]).any())
        ]
        if not bests:
            raise ValueError("refit=False needs a fold whose training rows hold every class.")
        folds, ratio, step = np.transpose(bests)
        return search.coefs[folds, ratio, step].mean(axis=0), Cs[step].mean(), ratios[ratio].mean()

    def _store_grid(self, search: GridResults, C: float, l1_ratio: float) -> None:
        self.C_, self.l1_ratio_ = C, l1_ratio
        self.scores_, self.n_iter_ = search.scores, search.iterations
        if self.fit_intercept:
            for coefs in search.coefs:
                coefs[:] = np.roll(coefs, -1, axis=-1)
        self.coefs_paths_ = search.coefs

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = state | {"use_legacy_attributes": False}
        # The first release could give the attributes scikit-learn's legacy shapes.
        if isinstance(scores := state.get("scores_"), dict):
            grid = -1, len(state["Cs_"]), len(state["l1_ratios_"])
            coefs = np.stack([*state["coefs_paths_"].values()], axis=-2)
            state["coefs_paths_"] = coefs.reshape(*grid, *coefs.shape[-2:]).swapaxes(1, 2)
            state["scores_"] = next(iter(scores.values())).reshape(grid).swapaxes(1, 2)
            state["n_iter_"] = state["n_iter_"].reshape(grid).swapaxes(1, 2)
            state["C_"], state["l1_ratio_"] = float(state["C_"][0]), float(state["l1_ratio_"][0])
        super().__setstate__(state)
