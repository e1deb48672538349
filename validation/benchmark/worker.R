# Times one R package on one case, as worker.py does for Python; or writes out a data set of gamlss.data.
#
#     Rscript worker.R PACKAGE CASE.json DATA.csv
#     Rscript worker.R export NAME FILE.csv
args <- commandArgs(TRUE)
if (args[1] == "export") {
  write.csv(getExportedValue("gamlss.data", args[2]), args[3], row.names = FALSE)
  quit()
}
suppressMessages(library(args[1], character.only = TRUE))
if (args[1] == "fixest") setFixest_nthreads(as.integer(Sys.getenv("OMP_NUM_THREADS", "1")))
case <- jsonlite::fromJSON(args[2])
d <- read.csv(args[3], stringsAsFactors = TRUE)
now <- function() as.numeric(Sys.time())

with_gamlss <- function(formulas, errors, frame = quote(d)) {
  formulas <- lapply(formulas, as.formula, env = globalenv())
  names(formulas) <- c("formula", "sigma.formula", "nu.formula", "tau.formula")[seq_along(formulas)]
  start <- now()
  m <- do.call(gamlss, c(formulas, list(family = case$family, data = frame, n.cyc = 200, trace = FALSE)),
               envir = globalenv())
  alone <- now() - start
  if (errors) try(vcov(m, type = "se"), silent = TRUE)
  c(deviance = deviance(m), aic = AIC(m), fit_seconds = alone)
}
fit <- function() {
  if (args[1] != "gamlss") {
    m <- eval(parse(text = case[[args[1]]]))
    if (case$family != "NBI") return(c(deviance = -2 * as.numeric(logLik(m))))
    # For bam's negative binomial, logLik is 1 too high.
    return(c(deviance = -2 * sum(dnbinom(d$y, m$family$getTheta(TRUE), mu = fitted(m), log = TRUE))))
  }
  if (is.null(case$many)) return(with_gamlss(case$formulas, !case$smooth && is.null(case$fit_alone)))
  rowSums(sapply(names(d)[-(1:2)], function(name) {
    one <<- data.frame(d[1:2], y = d[[name]])
    with_gamlss(c(paste("y", case$formulas[1]), case$formulas[-1]), TRUE, quote(one))
  }))
}

# The first run compiles R's byte code. It counts only where it is too long for that to matter.
timed <- function() {
  start <- now()
  found <- suppressWarnings(fit())
  c(found, seconds = now() - start)
}
runs <- rbind(timed())
if (runs[1, "seconds"] < 10) runs <- rbind(timed(), timed(), timed())
while (nrow(runs) < 31 && sum(runs[, "seconds"]) < 2) runs <- rbind(runs, timed())
cat(jsonlite::toJSON(as.list(apply(runs, 2, median)), auto_unbox = TRUE, digits = NA), "\n")
