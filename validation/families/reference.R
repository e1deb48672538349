# Writes r_values.json: what R's gamlss.dist gives for each row of cases.csv.
#
#     Rscript validation/families/reference.R
#
# R is called one observation at a time, because several of its functions recycle the first row's parameters.

suppressMessages({
  library(gamlss.dist)
  library(jsonlite)
})

here <- dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE)))
cases <- read.csv(file.path(here, "cases.csv"))
probabilities <- c(0.02, 0.25, 0.6, 0.9, 0.99)

each <- function(prefix, family, points, params, ...) {
  vapply(points, function(x) as.numeric(do.call(paste0(prefix, family), c(list(x), params, ...))), 0)
}

# R's p function is good to only three to seven digits for these, so their cdf is built from R's density.
from_density <- c("GIG", "GT", "SEP", "SEP1", "SEP2", "ST1", "ST2", "ZAZIPF", "ZIPF")

accumulate <- function(name, discrete, y, params) {
  density <- function(x) each("d", name, x, params)
  if (discrete) {
    return(sum(density(seq(if (name == "ZIPF") 1 else 0, y))))
  }
  area <- function(from, to) integrate(density, from, to, rel.tol = 1e-11)$value
  cusp <- min(params$mu, y)
  area(if (name == "GIG") 0 else -Inf, cusp) + area(cusp, y)
}

describe <- function(row) {
  name <- cases$family[row]
  params <- Filter(Negate(is.na), as.list(cases[row, -1]))
  family <- get(name)()
  y <- if (name %in% c("MN3", "MN4", "MN5")) seq_len(length(params) + 1) else each("q", name, probabilities, params)
  discrete <- family$type == "Discrete"
  y <- unique(if (discrete) y else signif(y[!is.na(y)], 5))
  estimated <- names(Filter(isTRUE, family$parameters))
  toJSON(
    list(
      family = unbox(name),
      kind = unbox(tolower(family$type)),
      links = lapply(setNames(nm = estimated), function(p) unbox(family[[paste0(p, ".link")]])),
      params = lapply(params, unbox),
      y = y,
      logpdf = each("d", name, y, params, log = TRUE),
      cdf = if (name %in% from_density) {
        vapply(y, function(x) accumulate(name, discrete, x, params), 0)
      } else {
        each("p", name, y, params)
      }
    ),
    digits = I(12)
  )
}

lines <- vapply(seq_len(nrow(cases)), describe, "")
writeLines(
  c(
    sprintf('{"gamlss.dist": "%s", "cases": [', packageVersion("gamlss.dist")),
    paste(lines, collapse = ",\n"),
    "]}"
  ),
  file.path(here, "r_values.json")
)
