# Fits from mgcv and gamlss on simulated data, for tests/terms/test_against_r.py.
#
#     Rscript validation/terms/reference.R
suppressMessages({library(gamlss); library(mgcv); library(jsonlite)})
set.seed(14)
n <- 300
cell <- expand.grid(a = 1:6, b = 1:6)
nb <- lapply(1:36, function(i) which(abs(cell$a - cell$a[i]) + abs(cell$b - cell$b[i]) == 1))
names(nb) <- 1:36
d <- data.frame(x = runif(n), z = rbeta(n, 2, 3), w = rnorm(n), skew = rlnorm(n), month = sample(12, n, TRUE),
                g = factor(sample(c("a", "b", "c"), n, TRUE)), id = factor(sample(sprintf("s%02d", 1:20), n, TRUE)),
                region = factor(sample(setdiff(1:36, 15), n, TRUE), levels = 1:36))
d$o <- as.ordered(d$g)
noise <- function(sd = 0.3) rnorm(n, sd = sd)
d$y <- sin(6 * d$x) + noise()
d$long <- log(d$skew) + noise()
d$surface <- sin(4 * d$x + 3 * d$z) + 2 * d$z^2 + 0.3 * d$w + noise()
d$season <- cos(2 * pi * d$month / 11) * (1 + d$x) + noise()
d$curves <- sin(6 * d$x) * as.numeric(d$g) / 2 + as.numeric(d$g) / 4 + noise()
d$varying <- d$w * (1 + sin(5 * d$x)) + noise()
d$mapped <- sin(cell$a[d$region] / 2) + cos(cell$b[d$region] / 1.5) * d$x + noise()
d$grouped <- d$y + rnorm(20, sd = 0.5)[d$id] + rnorm(20, sd = 0.4)[d$id] * d$w
d$count <- rpois(n, exp(1 + sin(5 * d$x) * d$z * 2))
d$event <- rbinom(n, 1, plogis(2 * sin(6 * d$x)))
d$amount <- rgamma(n, 8, 8 / exp(sin(4 * d$x) + d$z))
d$spread <- sin(6 * d$x) + rnorm(n, sd = exp(-1 + sin(5 * d$z)))
numeric <- sapply(d, is.double)
d[numeric] <- signif(d[numeric], 5)
rows <- seq(1, n, by = 10)

mgcv_case <- function(formula, family = "NO", sigma = NULL, select = FALSE) {
  model <- if (is.null(sigma)) as.formula(formula) else list(as.formula(formula), as.formula(sigma))
  law <- if (is.null(sigma)) list(NO = gaussian(), PO = poisson(), BI = binomial(), GA = Gamma("log"))[[family]] else gaulss(b = 0)
  fit <- gam(model, law, d, method = "REML", drop.unused.levels = FALSE, select = select)
  wide <- predict(fit, d[rows, ], se.fit = TRUE, unconditional = !is.null(fit$Vc))
  found <- predict(fit, d[rows, ], se.fit = TRUE)
  list(formula = formula, sigma_formula = if (is.null(sigma)) "~ 1" else sigma, family = family, select = select,
       df = sum(fit$edf) + (is.null(sigma) && family %in% c("NO", "GA")),
       link = as.matrix(found$fit)[, 1], se = as.matrix(found$se.fit)[, 1], wide_se = as.matrix(wide$se.fit)[, 1])
}
smooths <- c(
  lapply(c("y ~ s(x)", "y ~ s(x, k=20, m=3)", "y ~ s(x, m=1)", "y ~ s(x, k=6, fx=TRUE)", "long ~ s(skew, k=10)",
           "y ~ s(x, bs='ts') + s(z, bs='ts')", "y ~ s(x, bs='cr', k=8)", "y ~ s(x, bs='cs') + s(w, bs='cs')",
           "y ~ s(x, bs='ps')", "y ~ s(x, bs='ps', k=15, m=c(1, 3))", "season ~ s(month, bs='cc', k=7)",
           "surface ~ s(x, z)", "surface ~ s(x, z, k=15, fx=TRUE)", "surface ~ s(x, z, w, k=40)",
           "surface ~ s(x, z, bs='ts')", "surface ~ te(x, z)", "surface ~ te(x, z, k=c(4, 6), bs='tp')",
           "surface ~ te(x, z, bs='ps', k=6)", "surface ~ te(x, z, bs='ps', np=FALSE)", "surface ~ te(x, z, bs='cs')",
           "surface ~ te(x, z, fx=c(TRUE, FALSE), k=4)", "surface ~ te(x, z, w, k=4)",
           "surface ~ te(x, z, w, d=c(2, 1), k=c(15, 4))", "surface ~ s(x) + s(z) + ti(x, z)",
           "surface ~ ti(x) + ti(z) + ti(x, z, bs='tp')", "surface ~ s(z) + ti(x, z, mc=c(TRUE, FALSE))",
           "surface ~ s(x) + te(x, z)", "season ~ te(month, x, bs=c('cc', 'cr'))", "curves ~ g + s(x, by=g)",
           "curves ~ s(x, by=g)", "curves ~ g + s(x) + s(x, by=o)", "varying ~ s(x, by=w)",
           "mapped ~ s(region, bs='mrf', xt=list(nb=nb))", "mapped ~ s(region, bs='mrf', k=12, xt=list(nb=nb))",
           "mapped ~ te(region, x, bs=c('mrf', 'cr'), k=c(36, 4), xt=list(nb=nb))", "grouped ~ s(x) + s(id, bs='re')",
           "grouped ~ s(x) + s(id, bs='re') + s(id, w, bs='re')", "grouped ~ s(x) + s(id, g, bs='re')",
           "y ~ s(x, bs='ad', k=20, m=4)", "y ~ s(x, bs='gp', m=c(-2, 0.4, 1.5))", "surface ~ s(x, z, bs='gp')",
           "surface ~ t2(x, z)", "surface ~ t2(x, z, full=TRUE)", "curves ~ s(x) + s(g, x, bs='sz')",
           "curves ~ s(x) + s(x, g, bs='sz', id=1, xt=list(bs='cr'))", "curves ~ g + s(x, by=g, id=1)",
           "surface ~ s(x, id='a') + s(z, id='a')", "y ~ s(x, sp=0.1)", "y ~ s(x, bs='cr', sp=10) + s(z)",
           "surface ~ te(x, z, sp=c(1, 10))", "grouped ~ s(x) + s(w, id, bs='fs', k=5)",
           "grouped ~ s(x) + te(w, id, bs=c('cr', 're'))", "grouped ~ s(x) + t2(w, id, bs=c('cr', 're'), full=TRUE)"),
         mgcv_case),
  lapply(c("y ~ s(x) + s(z) + s(w)", "varying ~ te(x, z) + s(x, by=w)"), mgcv_case, select = TRUE),
  list(mgcv_case("count ~ te(x, z)", "PO"), mgcv_case("event ~ s(x)", "BI"), mgcv_case("amount ~ s(x) + s(z)", "GA"),
       mgcv_case("count ~ s(x, bs='ps', sp=2)", "PO"), mgcv_case("amount ~ s(x, bs='cr', sp=50) + s(z)", "GA"),
       mgcv_case("spread ~ s(x)", sigma = "~ s(z)")))

gamlss_case <- function(formula) {
  fit <- gamlss(as.formula(formula), data = d, control = gamlss.control(trace = FALSE))
  list(formula = formula, df = fit$df.fit, deviance = deviance(fit), link = fitted(fit)[rows])
}
own <- lapply(c("y ~ ps(x)", "y ~ ps(x, lambda=5, ps.intervals=12, order=2)", "y ~ cy(x, df=4)", "y ~ pbz(x)",
                "y ~ pbz(x, lambda=100)", "y ~ scs(x, df=4)", "y ~ scs(x, spar=1)", "season ~ cs(month, df=NULL, spar=0.4)",
                "y ~ cs(x, df=5, c.spar=c(-1.5, 2.5))", "y ~ lo(~x)", "y ~ lo(~x, span=0.3)", "long ~ lo(~skew, degree=1)",
                "y ~ lo(~x, df=6)", "surface ~ lo(~x + z, span=0.5)", "surface ~ ri(x.vars=c('x', 'z', 'w', 'skew'))",
                "surface ~ ri(x.vars=c('x', 'z', 'w', 'skew'), df=2)",
                "surface ~ ri(x.vars=c('x', 'z', 'w', 'skew'), Lp=1, lambda=30)"), gamlss_case)

write_json(list(data = d, nb = nb, rows = rows - 1, mgcv = smooths, gamlss = own), "validation/terms/reference.json",
           dataframe = "columns", auto_unbox = TRUE, digits = I(6))
