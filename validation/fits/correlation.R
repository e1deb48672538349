# nlme's figures for tests/test_correlation.py. The argument is that file's FIRMS, written as CSV.
library(nlme)
firms <- read.csv(commandArgs(TRUE)[1])
show <- function(structure, random = NULL, data = firms) {
  fit <- function(method) if (is.null(random)) gls(y ~ x, data, structure, method = method) else
    lme(y ~ x, data, random, structure, method = method)
  reml <- fit("REML")
  figures <- c(-2 * logLik(fit("ML")), coef(summary(reml))[2, 1:2], coef(reml$modelStruct$corStruct, FALSE))
  cat(class(structure)[1], paste(signif(figures, 7), collapse = ", "), "\n")
}
show(corAR1(form = ~t | firm))
show(corAR1(form = ~1 | firm), ~1 | firm)
show(corAR1(0.5, form = ~t | firm, fixed = TRUE))
show(corCAR1(form = ~u | firm), ~1 | firm)
show(corARMA(form = ~t | firm, p = 1, q = 1))
show(corCompSymm(form = ~1 | firm))
show(corSymm(form = ~t | firm), data = subset(firms, t <= 3))
show(corExp(form = ~u + x | firm))
show(corGaus(form = ~u | firm, nugget = TRUE))
