"""Drawing bootstrap samples, and fitting them on the columns of the original fit."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .. import fitting
from ..design import Block, Key, Levels, Thetas
from ..families.conditioned import at_score
from ..fitting import Optimum
from ..likelihood import Likelihood, Observations
from ..linalg import symmetric_root
from ..model import FittedModel, LinkedEffects, PenaltyFit, working_problem
from ..model.correlation import correlation_fit
from ..model.estimate import random_blocks, with_coefficients
from ..model.groups import prior_covariances
from ..prediction.censored import simulated
from ..prediction.data import PredictionData
from ..priors import SHAPE, Kernel, LevelPrecision
from .jobs import reason
from .units import crossed, members


@dataclass(frozen=True)
class Replicate:
    """What a refit found, in the layout of the original fit. `priors` are the `prior_covariances`."""

    coefs: np.ndarray
    thetas: Thetas
    edf: dict[Key, float]
    priors: dict[Key, np.ndarray]
    deviance: float
    correlation: np.ndarray | None = None


def _copied(block: Block, levels: Levels, copies: np.ndarray, originals: np.ndarray) -> Block:
    """A random block with other `levels`, each of which is in one of the `copies` of a cluster."""
    precision = block.precision
    if not (isinstance(precision, LevelPrecision) and (old := precision.kernel)):
        return replace(block, columns=levels)
    series = np.unique(copies * len(old.series) + old.series[originals], return_inverse=True)[1]
    kernel = Kernel(old.kind, series, old.places[originals])
    return replace(block, columns=replace(levels, series=series), precision=replace(precision, kernel=kernel))


class Resampler:
    """Makes and fits the replicates of one fit.

    Parameters
    ----------
    kind : {"cases", "strata", "clusters", "parametric"}
    strata, clusters : ndarray
        Each row's codes. Clusters lie within strata, and are used only by that kind.
    """

    def __init__(self, fitted: FittedModel, kind: str, strata: np.ndarray, clusters: np.ndarray) -> None:
        self.fitted, self.kind = fitted, kind
        self.likelihood, self.coefs, self.thetas = working_problem(fitted)
        # Replicates must use the fit's estimator. With ordinary terms alone, both have the same maximum.
        is_rs = self.thetas and fitted.facts.control.method == "rs"
        self.control = replace(fitted.facts.control, method="rs" if is_rs else "auto")
        self.priors = {key: group.prior[own, own] for key, (_, group, own) in random_blocks(fitted).items()}
        #: The random terms whose levels are other ones in each replicate.
        self.renewed: set[Key] = set()
        if kind == "clusters":
            self.members = members(clusters)
            self.strata = members(strata[[rows[0] for rows in self.members]])
            self.renewed = {key for key in self.priors if self._levels(key).lies_within(clusters)}
        else:
            self.strata = members(strata)
        if kind == "parametric":
            self.renewed = {key for key, prior in self.priors.items() if np.isfinite(prior).all()}
        for key, precision in self.likelihood.layout.randoms.items():
            if precision.is_by_row and key not in self.renewed:
                raise ValueError(
                    f"Resampling would repeat the times or places of {random_blocks(fitted)[key][0].label}. "
                    "Resample its whole groups with clusters=, or use kind='parametric'."
                )

    def _levels(self, key: Key) -> Levels:
        return self.likelihood.predictors[key[0]].randoms[key[1]]

    def replicates(self, seeds: list[np.random.Generator]) -> list[Replicate | str]:
        """One for each seed, or why it failed."""
        with np.errstate(all="ignore"):
            return [self._replicate(rng) for rng in seeds]

    def _replicate(self, rng: np.random.Generator) -> Replicate | str:
        draw = {"parametric": self._from_the_fit, "clusters": self._clusters}.get(self.kind, self._cases)
        likelihood, start = draw(rng)
        try:
            near = self.control.method != "rs" and np.isfinite(likelihood.deviance(start))
            fit = fitting.refine(likelihood, self.control, start, self.thetas) if near else None
            if fit is None or not fit.certified:
                fit = fitting.fit(likelihood, self.control, thetas=self.thetas)
        except ValueError as error:
            return f"failed: {reason(error)}"
        if not self._converged(fit):
            return "failed: did not converge"
        if fit.certified and any(trouble.kind != "limit" for trouble in fit.troubles):
            return "failed: the resample does not determine every coefficient"
        coefs = self.coefs.copy()
        for key, (_, where) in likelihood.layout.blocks.items():
            if key not in self.renewed:
                coefs[self.likelihood.layout.blocks[key][1]] = fit.coefs[where]
        priors = prior_covariances(self.likelihood.layout, list(self.priors), fit.thetas, fit.prior_scales)
        return Replicate(coefs, fit.thetas, fit.edf, priors, fit.deviance, fit.correlation)

    def _converged(self, fit: Optimum) -> bool:
        """R's estimator goes by R's own rule."""
        stopped = self.control.method == "rs" and fit.path.counts["RS"] < self.control.n_cyc
        return fit.certified or (stopped and all(trouble.kind in ("limit", "stalled") for trouble in fit.troubles))

    # Each kind of draw gives the likelihood of a sample, and coefficients to start from.

    def _on_rows(self, observations: Observations, rows: np.ndarray | None) -> Likelihood:
        predictors = self.likelihood.predictors
        return Likelihood(
            self.likelihood.family, observations, predictors if rows is None else [p.take(rows) for p in predictors]
        )

    def _cases(self, rng: np.random.Generator) -> tuple[Likelihood, np.ndarray]:
        source = self.likelihood.observations
        frequencies, counts = source.frequencies, np.zeros(len(source), dtype=int)
        for rows in self.strata:
            mass = np.ones(len(rows), dtype=int) if frequencies is None else frequencies[rows]
            counts[rows] = rng.multinomial(mass.sum(), mass / mass.sum())
        if source.sampling:  # a row that is drawn twice is two observations, not one with more weight
            rows = np.repeat(np.arange(len(source)), counts)
            return self._on_rows(source.take(rows), rows), self.coefs
        rows = np.flatnonzero(counts)
        return self._on_rows(source.weighted(counts.astype(float)).take(rows), rows), self.coefs

    def _clusters(self, rng: np.random.Generator) -> tuple[Likelihood, np.ndarray]:
        """Each copy of a cluster has random levels and series of its own.

        A survey's strata often hold two clusters, and drawing two would halve the variance. So with sampling weights
        one fewer is drawn, and the weights are raised to match (Rao and Wu 1988).
        """
        source, chosen, factors = self.likelihood.observations, [], []
        for stratum in self.strata:
            count = len(stratum) - (source.sampling and len(stratum) > 1)
            chosen += [self.members[i] for i in stratum[rng.integers(len(stratum), size=count)]]
            factors += [len(stratum) / count] * count
        rows, copies = np.concatenate(chosen), np.repeat(np.arange(len(chosen)), list(map(len, chosen)))
        drawn = source.take(rows)
        if series := drawn.series:
            drawn = replace(drawn, series=replace(series, groups=crossed(copies, series.groups)))
        drawn = drawn.weighted(drawn.row_weights * np.array(factors)[copies]) if source.sampling else drawn

        predictors = [predictor.take(rows) for predictor in self.likelihood.predictors]
        starts = {key: self.coefs[where] for key, (_, where) in self.likelihood.layout.blocks.items()}
        for k, j in self.renewed:
            blocks, old = list(predictors[k].blocks), predictors[k].randoms[j]
            levels, codes = np.unique(copies * old.size + old.codes, return_inverse=True)
            blocks[j] = _copied(blocks[j], Levels(codes, len(levels), old.effects), *np.divmod(levels, old.size))
            predictors[k] = replace(predictors[k], blocks=blocks)
            starts[k, j] = starts[k, j].reshape(-1, old.size)[:, levels % old.size].ravel()
        likelihood = Likelihood(self.likelihood.family, drawn, predictors)
        start = np.zeros(likelihood.layout.size)
        for key, (_, where) in likelihood.layout.blocks.items():
            start[where] = starts[key]
        return likelihood, start

    def _from_the_fit(self, rng: np.random.Generator) -> tuple[Likelihood, np.ndarray]:
        """New random effects, and then new responses."""
        likelihood, coefs, names = self.likelihood, self.coefs.copy(), self.fitted.family.parameter_names
        layout, blocks = likelihood.layout, random_blocks(self.fitted)
        for keys in (keys for keys in layout.ties if keys[0] in self.renewed):
            (_, group, first), places = blocks[keys[0]], layout.places(keys)
            noise, own = rng.standard_normal(places.T.shape), slice(first.start, blocks[keys[-1]][2].stop)
            if kernel := layout.randoms[keys[0]].kernel:
                noise = kernel.at(self.thetas[*keys[0], SHAPE]).factor.root(noise)
            coefs[places.T] = symmetric_root(group.prior[own, own]) @ noise
        etas = {name: likelihood.eta(k, coefs) for k, name in enumerate(names)}
        distribution = PredictionData(self.fitted, random=False).distribution_at(etas)
        source = likelihood.observations
        if source.series and (fit := self.fitted.correlation):
            y = at_score(distribution, source.series.whitening(fit.values).solve(rng.standard_normal(len(source))))
            return self._on_rows(source.with_response(y), None), coefs
        if source.frequencies is None:
            return self._on_rows(simulated(distribution, source, rng), None), coefs
        rows = np.repeat(np.arange(len(source)), source.frequencies)
        return self._on_rows(simulated(distribution.take(rows), source.take(rows).weighted(None), rng), rows), coefs

    def model(self, replicate: Replicate, rng: np.random.Generator) -> FittedModel:
        """A replicate as a fitted model on the original rows.

        The replicate says nothing of the original levels of a `renewed` term. They get plausible effects that go
        with its coefficients.
        """
        fitted, layout, names = self.fitted, self.likelihood.layout, self.fitted.family.parameter_names
        model = with_coefficients(fitted, layout, replicate.coefs, rng)
        groups = [replace(group, prior=group.prior.copy()) for group in model.groups]
        draws = [group.draw(model.coefs - fitted.coefs, rng) for group in fitted.groups]
        for key, (_, group, own) in random_blocks(model).items():
            i = [id(other) for other in model.groups].index(id(group))
            if key in replicate.priors:
                tied = slice(own.start, own.start + len(replicate.priors[key]))
                groups[i].prior[tied, tied] = replicate.priors[key]
            if isinstance(linked := groups[i], LinkedEffects):
                shapes = *linked.shapes[: own.start], replicate.thetas[*key, SHAPE], *linked.shapes[own.stop :]
                groups[i] = replace(linked, shapes=shapes)
            if key in self.renewed:
                groups[i].values[:, own] = draws[i][:, own]
        penalties = {
            name: {
                label: PenaltyFit(replicate.thetas[names.index(name), j], replicate.edf[names.index(name), j])
                for j, label in predictor.penalised_blocks.items()
            }
            for name, predictor in fitted.predictors.items()
        }
        df_fit = sum(predictor.unpenalised_df for predictor in fitted.predictors.values()) + sum(replicate.edf.values())
        if correlation := correlation_fit(self.likelihood.observations.series, replicate.correlation):
            df_fit += correlation.count
        facts = replace(fitted.facts, global_deviance=replicate.deviance, df_fit=df_fit, penalties=penalties)
        return replace(model, groups=tuple(groups), facts=facts, correlation=correlation)
