"""Food expenditure against income in Engel's data: richer households spend more, and differ more."""

import statsmodels.api as sm

from gamlsspy import GAMLSS, compare

engel = sm.datasets.engel.load_pandas().data
normal = GAMLSS("foodexp ~ income", engel, sigma_formula="~ income").fit(trace=True)
print(normal.summary())

# That model lets rich households spend less than nothing. A gamma response is always positive, and it fits better.
gamma = GAMLSS("foodexp ~ pb(log(income))", engel, sigma_formula="~ log(income)", family="GA").fit()
print(compare({"normal": normal, "gamma": gamma})[["family", "df", "deviance", "gaic"]].round(1))

figure = gamma.plot_centiles(cent=[5, 25, 50, 75, 95], kind="fan")
figure.axes[0].set(xscale="log", xlabel="annual income (Belgian francs)", ylabel="food expenditure (Belgian francs)")
figure.axes[0].set_xticks([500, 1000, 2000, 4000], ["500", "1000", "2000", "4000"])
figure.axes[0].minorticks_off()
figure.savefig("engel.png", dpi=120)
print("Saved engel.png")
