"""What other packages call our families: R's glm, lme4, glmmTMB, brms and mgcv, and statsmodels."""

import re

#: Their names, in lower case and without dots or underscores, and what to give as the family here.
_OURS = {
    "gaussian normal gaulss ols": '"NO"',
    "student t tfamily scat": '"TF"',
    "skewnormal": '"SN1"',
    "exgaussian": '"exGAUS"',
    "genextremevalue gevlss": '"GEV"',
    "gamma gammals": '"GA", whose link is the log, and whose sigma is the root of the dispersion',
    "inversegaussian": '"IG", whose link is the log',
    "lognormal": '"LOGNO"',
    "weibull": '"WEI3", whose mu is the mean, or "WEI"',
    "exponential": '"EXP"',
    "tweedie tw twlss": '"TWEEDIE"',
    "zigamma hurdlegamma": '"ZAGA", whose nu is the probability of a zero',
    "hurdlelognormal": 'families.inflated("LOGNO", at=0)',
    "beta betafamily betar betamodel": '"BE"',
    "zeroinflatedbeta": '"BEZI", whose nu is the probability of a zero',
    "zerooneinflatedbeta": '"BEINF"',
    "ordbeta": '"ORDBETA"',
    "binomial bernoulli logit": '"BI"',
    "probit": 'families.BI(mu_link="probit")',
    "betabinomial quasibinomial": '"BB"',
    "zeroinflatedbinomial": '"ZIBI", whose sigma is the probability of an extra zero',
    "zeroinflatedbetabinomial": '"ZIBB", whose nu is the probability of an extra zero',
    "cumulative ocat polr orderedmodel": '"OL"',
    "categorical multinomial multinom mnlogit": '"MN3", "MN4" or "MN5", for that many categories',
    "poisson": '"PO"',
    "nbinom2 nbinom negbinomial negativebinomial negbin nb": '"NBI", whose variance is mu + sigma mu^2',
    "nbinom1 quasipoisson": '"NBII", whose variance is mu + sigma mu',
    "negativebinomialp": '"NBF"',
    "geometric": '"GEOM"',
    "genpois generalizedpoisson": '"GPO", whose variance is mu (1 + sigma mu)^2',
    "compois compoisson": '"CMP"',
    "truncatedpoisson truncatedlfpoisson": 'families.truncated("PO", low=1), or "ZAP" for a hurdle model',
    "truncatednbinom2": 'families.truncated("NBI", low=1), or "ZANBI" for a hurdle model',
    "truncatednbinom1": 'families.truncated("NBII", low=1)',
    "truncatedcompois": 'families.truncated("CMP", low=1)',
    "truncatedgenpois": 'families.truncated("GPO", low=1)',
    "zeroinflatedpoisson": '"ZIP", whose sigma is the probability of an extra zero',
    "zeroinflatednegbinomial zeroinflatednegativebinomialp": '"ZINBI", whose nu is the probability of an extra zero',
    "hurdlepoisson ziplss": '"ZAP", whose sigma is the probability of a zero',
    "hurdlenegbinomial": '"ZANBI", whose nu is the probability of a zero',
}


def our_family(name: str) -> str | None:
    """What to write in place of another package's family, given as a name or as a call with a link."""
    called, _, arguments = name.partition("(")
    plain = re.sub(r"[\s._-]", "", called.rpartition("::")[2].lower())
    link = " For another link, give an instance, as in families.GA(mu_link='identity')." * bool(arguments.strip(") "))
    return next((f"Here it is family={ours}.{link}" for names, ours in _OURS.items() if plain in names.split()), None)
