"""Food expenditure against income in Engel's data: richer households spend more, and differ more."""

import statsmodels.api as sm

from gamlsspy import GAMLSS

engel = sm.datasets.engel.load_pandas().data
results = GAMLSS("foodexp ~ income", engel, sigma_formula="~ income").fit(trace=True)
print(results.summary())
results.plot_fit().savefig("engel.png")
print("Saved engel.png")
