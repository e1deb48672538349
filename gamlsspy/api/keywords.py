"""Answering a keyword from R or statsmodels with the one that does its job here."""

from __future__ import annotations

import difflib
import functools
import inspect
import re
from collections.abc import Callable, Collection
from typing import Any, ParamSpec, TypeVar

from ..progress import Watch

_P = ParamSpec("_P")
_R = TypeVar("_R")

#: Other libraries' keywords, with R's dots as underscores, and ours that may stand for each. The first that a call has
#: is offered.
_OURS = {
    "what parameter parameters": "which",
    "mu_formula mu_fo": "formula",
    "sigma_fo dispformula sigma phi exog_precision": "sigma_formula",
    "nu_fo": "nu_formula",
    "tau_fo": "tau_formula",
    "mu_start sigma_start nu_start tau_start start_params start": "start_from",
    "mu_fix sigma_fix nu_fix tau_fix": "fixed",
    "maxiter maxit": "n_cyc",
    "tol atol rtol epsilon": "c_crit",
    "disp verbose": "trace progress",
    "trace": "progress",
    "na_action": "missing",
    "eval_env envir": "scope",
    "robust vcov": "cov_type",
    "exog data new_data": "newdata",
    "xvar": "x",
    "xname x": "xvar",
    "yval": "newdata",
    "centiles percentiles probs": "cent",
    "xcut_points xcut": "cuts",
    "level conf_level": "alpha",
    "parm": "cols",
    "re_form re_formula": "random",
    "seed random_state": "rng",
    "nsim nsimulations repetitions": "n_sim",
    "b r nrep n_rep": "n_boot",
    "parallel ncpus cl": "n_jobs",
    "k_fold rand cv": "folds",
    "cluster groups": "clusters",
    "fname file": "path",
    "obj object": "results fit",
    "null": "small",
    "alternative": "large",
    "specs": "by",
    "atexog": "at",
    "upper": "scope",
    "type": "families kind",
    "deriv": "derivative",
    "penalty": "k",
    "nagq": "nodes",
    "typ": "type",
    "exp eform": "exponentiate",
    "coef_map coef_rename custom_coef_names covariate_labels": "labels",
    "ci intervals": "conf_int",
    "lag_max nlags": "lags",
}
#: Keywords whose job is done in some other way.
_ADVICE = {
    "control i_control": "Give its settings as keywords: n_cyc=, c_crit= and trace=.",
    "offset": "Write it in the formula, as offset(x).",
    "xi0_formula xi1_formula": 'Give formulas={"xi0": "~ x"}, with family=families.inflated(...).',
    "exposure": "Write it in the formula, as offset(log(x)).",
    "groups re_formula vc_formula random": "Write random effects in the formula, as (1 + x | g).",
    "ziformula zi_formula zi hu zoi exog_infl inflation": (
        "Choose a family with a parameter for the zeros, and give that parameter the formula: sigma_formula= for ZIP, "
        "ZAP and ZIBI, or nu_formula= for ZINBI, ZANBI, ZAGA and BEZI."
    ),
    "trials n_trials size": "Write the response as cbind(successes, failures).",
    "prior priors chains iter warmup cores backend": "The fit is by likelihood, so it takes no priors or draws.",
    "allow_new_levels": "New levels are always allowed; random= says how they are treated.",
    "knots": "Give a cyclic term its period with limits=, as in s(x, bs='cc', limits=c(0, 24)).",
    "contrasts": "Write them in the formula, as C(g, contr.sum).",
    "link mu_link sigma_link nu_link tau_link": "Give links to the family, as in families.GA(mu_link='identity').",
    "se_fit se interval": "Use get_prediction() for standard errors and intervals.",
    "linear": "Use type='link'.",
    "average": "Use marginal_means().",
    "endog drop_cols": "A model is built from a formula and data=.",
    "use_t": "Set results.use_t after the fit.",
    "robust": "Fit with cov_type='HC0'.",
    "trace disp verbose": "Nothing is printed here.",
}


def _find(table: dict[str, str], keyword: str) -> list[str]:
    return [value for keys, value in table.items() if keyword in keys.split()]


def advice(keyword: str, accepted: Collection[str]) -> str:
    """What to write in place of an unknown keyword, in a call that takes the `accepted` ones. It may be nothing."""
    plain = keyword.lower().replace(".", "_")
    candidates = [plain, *(name for names in _find(_OURS, plain) for name in names.split())]
    if found := [name for name in candidates if name in accepted]:
        return f"Here it is {found[0]}=."
    close = [f"Did you mean {name}=?" for name in difflib.get_close_matches(plain, accepted, 1, 0.8)]
    return next(iter(_find(_ADVICE, plain) + close), "")


def explaining(function: Callable[_P, _R], passed_on: Collection[Callable[..., Any]] = ()) -> Callable[_P, _R]:
    """The function, with `advice` added when it refuses a keyword. It also takes those of the `passed_on` functions.

    Every public call passes through here, so this is also where a long one is made to show progress.
    """
    title = function.__qualname__.removesuffix(".__init__").rpartition(".")[2]

    @functools.wraps(function)
    def call(*args: _P.args, **keywords: _P.kwargs) -> _R:
        try:
            with Watch(title, keywords.get("progress") is False or bool(keywords.get("trace"))):
                return function(*args, **keywords)
        except TypeError as error:
            refused = re.search(r"^(.*unexpected keyword argument '([^']*)')", str(error))
            if not refused or refused[2] not in keywords:
                raise
            accepted = {name for own in (function, *passed_on) for name in inspect.signature(own).parameters}
            message = re.sub(r"^\w+Methods\.", "", refused[1])
            raise TypeError(f"{message}. {advice(refused[2], accepted)}".rstrip()) from None

    return call


def passing_on(*others: Callable[..., Any]) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """`explaining`, for a function that hands its other keywords to these."""
    return lambda function: explaining(function, others)


class Explained:
    """A base class whose subclasses' constructors and public methods are all `explaining`."""

    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()):
            if name == "__init__" or not name.startswith("_"):
                if inspect.isfunction(member) and not hasattr(member, "__wrapped__"):
                    setattr(cls, name, explaining(member))
                elif isinstance(member, classmethod):
                    setattr(cls, name, classmethod(explaining(member.__func__)))
