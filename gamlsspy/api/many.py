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

    Parameters
    ----------
    table : DataFrame
        The table of estimates. Call `fit_many` or `load_many` to make this object.
    models : dict
        Each outcome's fitted model.

    Attributes
    ----------
    table : DataFrame
        What `fit_many` otherwise returns. Its ``status`` says why any outcome is absent, or did not converge.

    Examples
    --------
    >>> import gamlsspy as gl
    >>> scans = {"left": [1, 2, 3, 6], "right": [2, 4, 6, 12]}
    >>> fits = gl.fit_many("~ 1", scans, ["left", "right"], keep_models=True, progress=False)
    >>> list(fits), fits["right"].coef().round(2).tolist()
    (['left', 'right'], [6.0])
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
        """Each outcome's z-scores.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to use. By default, the training rows.
        responses : DataFrame or array, optional
            The outcomes on the same rows, if they are not columns of `newdata`. Outcomes that are in neither are left
            out.
        **options
            As in `GAMLSSResults.zscores`.

        Returns
        -------
        DataFrame
            One column for each outcome, with NaN where a value is missing.

        Examples
        --------
        >>> import gamlsspy as gl
        >>> scans = {"left": [1, 2, 3, 6], "right": [2, 4, 6, 12]}
        >>> fits = gl.fit_many("~ 1", scans, ["left", "right"], keep_models=True, progress=False)
        >>> fits.zscores({"left": [5], "right": [5]}).round(2)
           left  right
        0  1.07  -0.27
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
        """Each outcome's centiles.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to use. By default, the training rows.
        cent : float or list of float
            The centiles, as percentages. By default R's nine, from 0.4 to 99.6.
        **options
            As in `GAMLSSResults.centiles`.

        Returns
        -------
        DataFrame
            Its columns are labelled by outcome and centile.

        Examples
        --------
        >>> import gamlsspy as gl
        >>> scans = {"left": [1, 2, 3, 6], "right": [2, 4, 6, 12]}
        >>> fits = gl.fit_many("~ 1", scans, ["left", "right"], keep_models=True, progress=False)
        >>> fits.centiles(cent=[50, 90])["left"].head(1).round(1)
        centile   50   90
        0        3.0  5.4
        """
        found = {name: fit.centiles(newdata, cent, **options) for name, fit in self.items()}
        return self._side_by_side(found).rename_axis(
            columns=["outcome", "centile" if options.get("sd") is None else "sd"]
        )

    def predict(self, newdata: Any = None, which: str | None = None, **options: Any) -> pd.DataFrame:
        """Each outcome's predictions.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to use. By default, the training rows.
        which : str, optional
            A parameter, ``"mean"`` or ``"variance"``. By default, mu.
        **options
            As in `GAMLSSResults.predict`.

        Returns
        -------
        DataFrame
            One column for each outcome.

        Examples
        --------
        >>> import gamlsspy as gl
        >>> scans = {"left": [1, 2, 3, 6], "right": [2, 4, 6, 12]}
        >>> fits = gl.fit_many("~ 1", scans, ["left", "right"], keep_models=True, progress=False)
        >>> fits.predict(which="sigma").head(1).round(2)
           left  right
        0  1.87   3.74
        """
        return self._side_by_side({name: fit.predict(newdata, which, **options) for name, fit in self.items()})

    def adapt(self, newdata: Any, responses: Any = None) -> ManyFits:
        """The models with effects for new levels, such as a new site; see `GAMLSSResults.adapt`.

        Parameters
        ----------
        newdata : DataFrame or dict
            Rows from the new levels.
        responses : DataFrame or array, optional
            The outcomes on the same rows, if they are not columns of `newdata`. The model of an outcome that is in
            neither stays as it is.

        Returns
        -------
        ManyFits
            A copy that knows the new levels too.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> firms = sm.datasets.grunfeld.load_pandas().data
        >>> old, new = firms[firms.firm != "IBM"], firms[firms.firm == "IBM"]
        >>> fits = gl.fit_many("~ (1 | firm)", old, ["invest", "value"], keep_models=True, progress=False)
        >>> "IBM" in fits.adapt(new)["invest"].ranef().index
        True
        """
        adapted = {name: self[name].adapt(data) for name, data in self._with_outcomes(newdata, responses)}
        return ManyFits(self.table, {name: fit.fitted_model for name, fit in (self._results | adapted).items()})

    def save(self, path: Any, remove_data: bool = True, levels: bool | Sequence[str] = False) -> None:
        """Write the table and all the models as one file, which `load_many` reads.

        Parameters
        ----------
        path : path or open file
            Where to write.
        remove_data, levels : optional
            What to keep of the training rows and of the random effects' levels, as in `GAMLSSResults.save`. By default,
            nothing.

        Examples
        --------
        >>> import gamlsspy as gl
        >>> scans = {"left": [1, 2, 3, 6], "right": [2, 4, 6, 12]}
        >>> fits = gl.fit_many("~ 1", scans, ["left", "right"], keep_models=True, progress=False)
        >>> fits.save("scans.jsonl")
        """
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
    """Read the models that `ManyFits.save` wrote. Nothing in the file is ever run as code.

    Parameters
    ----------
    path : path or open file
        The saved models.
    functions, family : optional
        The caller's own functions or family, as in `load`.

    Returns
    -------
    ManyFits

    Examples
    --------
    >>> import gamlsspy as gl
    >>> scans = {"left": [1, 2, 3, 6], "right": [2, 4, 6, 12]}
    >>> fits = gl.fit_many("~ 1", scans, ["left", "right"], keep_models=True, progress=False)
    >>> fits.save("scans.jsonl")
    >>> gl.load_many("scans.jsonl")
    <ManyFits of 2 outcomes>
    """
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
    correlation: str | None = None,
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
    data : DataFrame, dict of arrays or Polars frame
        The covariates, and any outcomes that are given by name.
    responses : list of column names, DataFrame or array
        The outcomes; a frame or array has one row for each row of `data`. A list may hold calls of ``Surv``.
    sigma_formula, nu_formula, tau_formula, formulas, correlation, family, fixed : optional
        The rest of the model, as in `GAMLSS`.
    weights, freq_weights, sampling_weights, var_weights, subset : optional
        The rows and their weights, as in `GAMLSS`.
    bd : number or column name, optional
        The number of trials for a binomial family; 1 by default.
    cov_type, cov_kwds : optional
        The kind of standard errors, as in `GAMLSS.fit`.
    keep_models : bool
        Return a `ManyFits`, which has the table and gives z-scores and centiles for all the outcomes.
    n_jobs : int, optional
        The number of joblib workers; -1 means one for each core. The answer does not depend on it.
    progress : bool
        Whether to show a progress bar.
    rng : int or Generator, optional
        Every long job takes a seed. This one gives the same answer for any seed.

    Returns
    -------
    DataFrame or ManyFits
        One row for each outcome and coefficient or smooth term: ``outcome``, ``parameter``, ``term``, ``estimate``,
        ``std_error``, ``statistic``, ``p_value``, ``p_fdr`` (Benjamini-Hochberg, over the converged outcomes for
        that term), ``edf``, and the outcome's ``nobs``, ``df_fit``, ``global_deviance``, ``aic``, ``sbc``,
        ``converged`` and ``status``. ``few_rows`` marks a p-value that was corrected for few rows, as it is in a
        single fit. With random effects ``aic`` and ``sbc`` are marginal, and so equal ``marginal_aic`` and
        ``marginal_sbc``. Compare models with sampling weights by ``design_aic`` or ``design_sbc``.

    References
    ----------
    Benjamini, Y. and Hochberg, Y. (1995). Controlling the false discovery rate: a practical and powerful approach to
    multiple testing. Journal of the Royal Statistical Society B 57, 289-300.

    Examples
    --------
    >>> import gamlsspy as gl
    >>> scans = {"age": [20, 30, 40, 50, 60], "left": [9, 8, 8, 6, 5], "right": [7, 8, 6, 8, 9]}
    >>> table = gl.fit_many("~ age", scans, ["left", "right"], progress=False)
    >>> table.query("term == 'age'").set_index("outcome")["estimate"].round(2).to_dict()
    {'left': -0.1, 'right': 0.04}
    """
    table, models = many.fit_many(
        formula,
        data,
        responses,
        others={"sigma": sigma_formula, "nu": nu_formula, "tau": tau_formula},
        formulas=formulas,
        family=family,
        fixed=fixed,
        correlation=correlation,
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
