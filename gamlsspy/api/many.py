"""One model fitted to many outcomes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from ..families import Family
from ..formula import as_frame
from ..model import FittedModel
from ..prediction.charts.centiles import CENTILES
from ..selection import many
from ..storage import collection
from .gamlss import GAMLSS, GAMLSSResults
from .keywords import explaining


class ManyFits(Mapping[Any, GAMLSSResults]):
    """The models of `fit_many(keep_models=True)`: a mapping from each outcome that could be fitted to its results.

    Attributes
    ----------
    table : DataFrame
        What `fit_many` otherwise returns. Its ``status`` says why any outcome is absent, or did not converge.
    """

    def __init__(self, table: pd.DataFrame, models: Mapping[Any, FittedModel]) -> None:
        self.table = table
        self._results = {name: GAMLSSResults(GAMLSS.behind(model), model) for name, model in models.items()}

    def __getitem__(self, outcome: Any) -> GAMLSSResults:
        return self._results[outcome]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        return f"<ManyFits of {len(self):,} outcomes>"

    def zscores(self, newdata: Any = None, responses: Any = None, **options: Any) -> pd.DataFrame:
        """Each outcome's z-scores, one column an outcome; NaN where a value is missing.

        The outcomes are columns of `newdata`, or of a frame or array of `responses` on the same rows. Those that are
        not there are left out. Other keywords are those of `GAMLSSResults.zscores`.
        """
        found = {name: self[name].zscores(data, **options) for name, data in self._with_outcomes(newdata, responses)}
        return self._side_by_side(found)

    def harmonise(self, data: Any, site: str, responses: Any = None, **options: Any) -> pd.DataFrame:
        """Each outcome moved to the same centile of the average site.

        Parameters
        ----------
        data, responses
            The rows and their outcomes, as for `zscores`. None means the training rows.
        site, **options
            As in `GAMLSSResults.harmonise`.

        Returns
        -------
        DataFrame
            One column an outcome.

        Examples
        --------
        >>> import numpy as np
        >>> import gamlsspy as gl
        >>> site, noise = np.arange(40) % 2, np.random.default_rng(0).normal(size=(2, 40))
        >>> scans = {"site": site, "left": site + noise[0], "right": 2 * site + noise[1]}
        >>> fits = gl.fit_many("~ factor(site)", scans, ["left", "right"], keep_models=True, progress=False)
        >>> fits.harmonise(scans, "site").shape
        (40, 2)
        """
        outcomes = self._with_outcomes(data, responses)
        return self._side_by_side({name: self[name].harmonise(rows, site, **options) for name, rows in outcomes})

    def evaluate(self, newdata: Any = None, responses: Any = None, **options: Any) -> pd.DataFrame:
        """Each outcome's scores.

        Parameters
        ----------
        newdata, responses
            The rows and their outcomes, as for `zscores`.
        **options
            As in `GAMLSSResults.evaluate`.

        Returns
        -------
        DataFrame
            One row an outcome, and one column a score. An outcome with no values has NaN, and an ``n`` of 0.

        Examples
        --------
        >>> import gamlsspy as gl
        >>> scans = {"left": [1, 2, 3, 6], "right": [2, 4, 6, 12]}
        >>> fits = gl.fit_many("~ 1", scans, ["left", "right"], keep_models=True, progress=False)
        >>> fits.evaluate()["rmse"].round(2).tolist()
        [1.87, 3.74]
        """
        found = {}
        for name, data in self._with_outcomes(newdata, responses):
            is_empty = data is not None and data[list(self[name].fitted_model.response.variables)].isna().all(axis=None)
            found[name] = pd.Series({"n": 0.0}) if is_empty else self[name].evaluate(data, **options)
        return pd.DataFrame(list(found.values()), pd.Index(list(found), name="outcome", tupleize_cols=False))

    def centiles(self, newdata: Any = None, cent: Any = CENTILES, **options: Any) -> pd.DataFrame:
        """Each outcome's centiles, in columns labelled by outcome and centile; see `GAMLSSResults.centiles`."""
        found = {name: fit.centiles(newdata, cent, **options) for name, fit in self.items()}
        return self._side_by_side(found).rename_axis(
            columns=["outcome", "centile" if options.get("sd") is None else "sd"]
        )

    def predict(self, newdata: Any = None, which: str | None = None, **options: Any) -> pd.DataFrame:
        """Each outcome's predictions, one column an outcome; see `GAMLSSResults.predict`."""
        return self._side_by_side({name: fit.predict(newdata, which, **options) for name, fit in self.items()})

    def adapt(self, newdata: Any, responses: Any = None) -> ManyFits:
        """The models with effects for the new levels in `newdata`, such as a new site; see `GAMLSSResults.adapt`.

        The outcomes are given as for `zscores`. The model of one that is not there stays as it is.
        """
        adapted = {name: self[name].adapt(data) for name, data in self._with_outcomes(newdata, responses)}
        return ManyFits(self.table, {name: fit.fitted_model for name, fit in (self._results | adapted).items()})

    def save(self, path: Any, remove_data: bool = True, levels: bool | Sequence[str] = False) -> None:
        """Write the table and all the models as one file, which `load_many` reads; see `GAMLSSResults.save`."""
        collection.save(self.table, {name: fit.fitted_model for name, fit in self.items()}, path, remove_data, levels)

    def _with_outcomes(self, newdata: Any, responses: Any) -> Iterator[tuple[Any, pd.DataFrame | None]]:
        """Each outcome that the data have, with the columns that its model reads. None stands for the training rows."""
        if newdata is None:
            if responses is not None:
                raise ValueError("responses= needs newdata, with the covariates of the same rows.")
            return ((name, None) for name in self)
        data = as_frame(newdata)
        if responses is not None:
            outcomes = many.aligned(data, responses).rename(columns=str).set_axis(data.index)
            data = pd.concat([data.drop(columns=outcomes.columns, errors="ignore"), outcomes], axis=1)
        needs = {name: fit.fitted_model.response.variables for name, fit in self.items()}
        present = [name for name in self if all(column in data.columns for column in needs[name])]
        if not present:
            raise ValueError(f"The data hold none of the outcomes, such as {next(iter(self), None)!r}.")
        return ((name, data) for name in present)

    def _side_by_side(self, parts: Mapping[Any, Any]) -> pd.DataFrame:
        if not parts:
            raise ValueError("No outcome could be fitted; see the status column of the table.")
        first = next(iter(parts.values())).index
        if all(part.index.equals(first) for part in parts.values()):
            return pd.concat(parts, axis=1)
        if not all(part.index.is_unique for part in parts.values()):
            raise ValueError("The outcomes have different rows, whose labels repeat. Pass the data as newdata.")
        return pd.concat(parts, axis=1, sort=True)


@explaining
def load_many(path: Any, *, functions: Mapping[str, Any] | None = None, family: Family | None = None) -> ManyFits:
    """Read the models written by `ManyFits.save`. The keywords are those of `load`, and nothing is run as code."""
    return ManyFits(*collection.load(path, functions, family))


@explaining
def fit_many(
    formula: str,
    data: Any,
    responses: Any,
    *,
    sigma_formula: str | None = None,
    nu_formula: str | None = None,
    tau_formula: str | None = None,
    formulas: Mapping[str, str] | None = None,
    family: Any = "NO",
    weights: Any = None,
    freq_weights: Any = None,
    sampling_weights: Any = None,
    var_weights: Any = None,
    subset: Any = None,
    fixed: Mapping[str, float] | None = None,
    bd: Any = None,
    cov_type: str | None = None,
    cov_kwds: Mapping[str, Any] | None = None,
    keep_models: bool = False,
    n_jobs: int | None = None,
    progress: bool = True,
    rng: Any = None,
) -> Any:
    """Fit one model to each of many outcomes. Each keeps its own missing rows, and one that fails stops no other.

    Parameters
    ----------
    formula : str
        The terms of mu without a response, such as ``"~ age + sex"``. Bases and knots are learned once, on the rows
        whose covariates are complete.
    responses : list of column names, DataFrame or array
        The outcomes; a frame or array has one row for each row of `data`. A list may hold calls of ``Surv``.
    bd : number or column name, optional
        The number of trials for a binomial family; 1 by default.
    keep_models : bool
        Return a `ManyFits`, which has the table and gives z-scores and centiles for all the outcomes.
    rng
        Unused, since the fits are deterministic; all long jobs accept it.

    Other arguments are those of `GAMLSS` and `GAMLSS.fit`.

    Returns
    -------
    DataFrame or ManyFits
        One row for each outcome and coefficient or smooth term: ``outcome``, ``parameter``, ``term``, ``estimate``,
        ``std_error``, ``statistic``, ``p_value``, ``p_fdr`` (Benjamini-Hochberg, over the converged outcomes for
        that term), ``edf``, and the outcome's ``nobs``, ``df_fit``, ``global_deviance``, ``aic``, ``sbc``,
        ``converged`` and ``status``. ``few_rows`` marks a p-value that was corrected for the sample size, or
        withheld. Compare models with random effects by ``marginal_aic`` or ``marginal_sbc``, and those with sampling
        weights by ``design_aic`` or ``design_sbc``.
    """
    table, models = many.fit_many(
        formula,
        data,
        responses,
        others={"sigma": sigma_formula, "nu": nu_formula, "tau": tau_formula},
        formulas=formulas,
        family=family,
        fixed=fixed,
        rows={
            "weights": weights,
            "freq_weights": freq_weights,
            "sampling_weights": sampling_weights,
            "var_weights": var_weights,
            "subset": subset,
        },
        bd=bd,
        cov_type=cov_type,
        cov_kwds=cov_kwds,
        keep_models=keep_models,
        n_jobs=n_jobs,
        progress=progress,
    )
    return ManyFits(table, models) if keep_models else table
