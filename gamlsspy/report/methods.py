"""A fit in words, for the methods section of a paper."""

from __future__ import annotations

from collections.abc import Iterable

from ..families.means import MeanOf
from ..model import FittedModel, RandomCurves
from ..priors import Stationary

_GAMLSS = (
    "Rigby, R. A. and Stasinopoulos, D. M. (2005). Generalized additive models for location, scale and shape (with "
    "discussion). Applied Statistics, 54, 507-554."
)
_COPULA = (
    "Masarotto, G. and Varin, C. (2012). Gaussian copula marginal regression. Electronic Journal of Statistics, 6, "
    "1517-1549."
)
#: For smooth terms, by the start of their names: what they are, how to cite that, and the reference.
_SMOOTHS = {
    ("pb", "pvc(", "ps(", "cy("): (
        "P-splines (Eilers and Marx 1996)",
        "Eilers, P. H. C. and Marx, B. D. (1996). Flexible smoothing with B-splines and penalties (with comments and "
        "rejoinder). Statistical Science, 11, 89-121.",
    ),
    ("s(", "te(", "ti(", "t2("): (
        "penalised regression smooths (Wood 2017)",
        "Wood, S. N. (2017). Generalized Additive Models: An Introduction with R, 2nd edition. Chapman and Hall/CRC.",
    ),
}
_ERRORS = {
    "nonrobust": "from the observed information",
    "cluster": "cluster-robust",
    "HAC": "robust to heteroscedasticity and autocorrelation",
    "qr": "from each parameter's own information",
    "optimhess": "from a finite-difference Hessian",
}


def describe(fitted: FittedModel) -> str:
    """See `GAMLSSResults.describe`."""
    family, software = fitted.family, f"gamlsspy {fitted.facts.release}"
    labels = [smooth.label for predictor in fitted.predictors.values() for smooth in predictor.smooths]
    smooths = [entry for starts, entry in _SMOOTHS.items() if any(label.startswith(starts) for label in labels)]
    distribution = f"{family.description} ({family.name})" if family.description else family.name
    sentences = [
        f"We modelled {fitted.response.label} with a generalised additive model for location, scale and shape "
        f"(GAMLSS; Rigby and Stasinopoulos 2005), using the {distribution} distribution.",
        *(_parameter(fitted, name) for name in family.parameter_names),
    ]
    if smooths:
        sentences.append(f"Smooth terms were {_listed(words for words, _ in smooths)}.")
    if fitted.correlation:
        sentences.append(
            "Observations were joined by a Gaussian copula (Masarotto and Varin 2012), with the correlation structure "
            f"{fitted.spec.correlation}."
        )
    if fitted.nobs:
        sentences += [*_fitting(fitted, software), *_data(fitted)]
    else:
        sentences.append(f"The model was taken as published, and evaluated with {software}.")
    references = [_GAMLSS, *(reference for _, reference in smooths), *[_COPULA] * bool(fitted.correlation)]
    references.append(f"The gamlsspy developers. gamlsspy: GAMLSS for Python, version {fitted.facts.release}.")
    return "\n".join([" ".join(sentences), "", "References", *references])


def _listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def _parameter(fitted: FittedModel, name: str) -> str:
    meaning = next(p.meaning for p in fitted.family.parameters if p.name == name).partition(":")[0]
    subject = f"The parameter {name}" + f" ({meaning})" * bool(meaning and not meaning.startswith("as in"))
    if name in fitted.spec.fixed:
        return f"{subject} was fixed at {fitted.spec.fixed[name]:g}."
    predictor = fitted.predictors[name]
    terms = [term.label for term in predictor.design.terms if term.factors] + [s.label for s in predictor.smooths]
    terms += predictor.design.offsets
    for term in predictor.randoms:
        if isinstance(term, RandomCurves):
            terms.append(f"a normal random curve for each level of {term.group}, {term.label}")
            continue
        effects = _listed("intercepts" if effect == "Intercept" else f"slopes of {effect}" for effect in term.names)
        kind = "" if len(term.names) == 1 else "correlated " if term.correlated else "independent "
        levels = f" ({len(term.levels):,} levels)" if term.levels else ""
        if term.kernel or isinstance(term.structure, Stationary):
            terms.append(f"normal random effects with the structure {term.label}{levels}")
        else:
            tie = ", correlated between parameters" * bool(term.tie)
            terms.append(f"{kind}normal random {effects} by {term.group}{levels}{tie}")
    if not terms:
        return f"{subject} was constant."
    intercept = "" if predictor.design.has_intercept else ", with no intercept"
    return f"{subject} depended on {_listed(terms)}, through the {fitted.family.links[name].name} link{intercept}."


def _fitting(fitted: FittedModel, software: str) -> list[str]:
    facts, kind = fitted.facts, fitted.covariance_choice.kind
    method = "by maximum penalised likelihood" if any(facts.penalties.values()) else "by maximum likelihood"
    if facts.control.method == "rs":
        method += ", using the RS algorithm"
    elif fitted.marginal and fitted.marginal.method:
        named = fitted.marginal.method
        method = (
            f"integrating the random effects out ({named})"
            if fitted.groups
            else "by REML"
            if named == "REML"
            else method
        )
    sentences = [
        f"The model was fitted in Python with {software}, {method}.",
        f"Standard errors were {_ERRORS.get(kind, f'from the {kind} sandwich estimator')}.",
    ]
    if any(name == "WeakDataWarning" for name, _ in facts.warnings):
        sentences.append("The data were weak for this model, so its scale or shape was shrunk towards a simpler one.")
    return sentences + ["The fit did not converge."] * (not facts.converged)


def _data(fitted: FittedModel) -> list[str]:
    facts, text = fitted.data_facts, f"The analysis used {fitted.nobs:,} observations"
    if facts.rows.weights is not None:
        text += f", with {'sampling' if facts.sampling else 'frequency'} weights"
    if isinstance(fitted.family, MeanOf):
        text += f", each a mean with the variance weight {fitted.family.column}"
    if facts.n_dropped:
        text += f", after dropping {facts.n_dropped:,} row{'s' * (facts.n_dropped > 1)} with missing values"
    censored = ["Censored responses contributed the probability of their intervals."]
    return [f"{text}.", *censored * fitted.response.is_censored]
