# Fits, terms and diagnostics from R's gamlss on simulated data, for tests/test_against_r.py.
#
#     Rscript validation/fits/reference.R
suppressMessages({library(gamlss); library(jsonlite)})
set.seed(2024)
n <- 300
d <- data.frame(x = runif(n, 0.5, 4), z = rnorm(n, 3), g = sample(c("a", "b", "c"), n, TRUE),
                site = sample(sprintf("s%02d", 1:15), n, TRUE), w = sample(1:3, n, TRUE), stringsAsFactors = TRUE)
d$y <- 8 + 2 * d$x + 1.5 * sin(2 * d$x) + 0.3 * d$z + rnorm(15, sd = 0.8)[d$site] + rnorm(n, sd = 0.4 + 0.2 * d$x)
d$wave <- sin(2 * pi * (d$x - 0.5) / 3.5) + 0.6 * cos(6 * pi * (d$x - 0.5) / 3.5) + rnorm(n, sd = 0.4)
d$varying <- (d$z - 3) * sin(2 * d$x) + rnorm(n, sd = 0.4)
d$count <- rNBI(n, exp(1 + sin(d$x)), 0.3)
d$heavy <- 2 + d$x + rt(n, 4)
numeric <- sapply(d, is.double)
d[numeric] <- signif(d[numeric], 6)

case <- function(formula, sigma = "~ 1", family = "NO", weights = NULL) {
  list(formula = formula, sigma_formula = sigma, family = family, weights = weights)
}
cases <- list(
  case("y ~ x + z + g", "~ x", "GA"),
  case("y ~ poly(x, 3)", "~ g", "BCCG"),
  case("count ~ x + I(x^2)", "~ 1", "NBI", "w"),
  case("heavy ~ x", "~ x", "TF"),
  case("y ~ bfp(x, c(0, 0, 2))"),
  case("y ~ fp(x, npoly=1)"),
  case("y ~ fp(x, npoly=3) + z", "~ x"),
  case("y ~ pb(x, lambda=3, inter=12, degree=2)"),
  case("y ~ pb(x, lambda=30, order=3)"),
  case("y ~ pb(x, max.df=4)"),
  case("y ~ pb(x, lambda=5, order=1)"),
  case("y ~ x + pb(x)", "~ pb(x)"),
  case("y ~ pb(x, method='GAIC', k=4)"),
  case("y ~ pb(x, method='GCV')"),
  case("y ~ cs(x, df=5) + z"),
  case("y ~ pbm(x)", "~ x"),
  case("wave ~ pbc(x)"),
  case("wave ~ pbc(x, lambda=2, sin=FALSE)"),
  case("varying ~ pvc(x, by=z)"),
  case("y ~ pb(x) + random(site)", "~ x"),
  case("y ~ x + random(site, lambda=4)"),
  case("count ~ pb(x)", family = "NBI"),
  case("count ~ pb(x)", family = "PO")
)
fit <- function(case) {
  w <- if (is.null(case$weights)) rep(1, n) else d[[case$weights]]
  do.call(gamlss, list(as.formula(case$formula), as.formula(case$sigma_formula), family = case$family, data = d,
                       weights = w, trace = FALSE, c.crit = 1e-7, n.cyc = 500))
}
fits <- lapply(cases, function(case) {
  m <- fit(case)
  c(case, list(deviance = deviance(m), df_fit = m$df.fit, mu = unname(fitted(m)[1:25])))
})

m <- fit(cases[[4]])
pdf(NULL)
invisible(capture.output(worm <- wp(m, xvar = d$x)$coef, printed <- capture.output(plot(m))))
diagnostics <- list(
  q_stats = unname(Q.stats(m, xvar = d$x, n.inter = 6, plot = FALSE)[, 1:5]),
  worm = worm,
  moments = as.numeric(sub(".*=", "", grep("=", printed, value = TRUE))),
  r2 = Rsq(m)
)
here <- dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE)))
writeLines(toJSON(list(data = as.list(d), fits = fits, diagnostics = diagnostics), digits = 8, auto_unbox = TRUE,
                  null = "null"), file.path(here, "reference.json"))
