# Writes data.csv and reference.json: R's model.matrix for each line of formulas.txt, on simulated data.
# Run from this folder:  Rscript reference.R
library(splines)
library(jsonlite)
icuSetCollate(locale = "en_US")
set.seed(2024)

n <- 60
d <- data.frame(
  y = round(rnorm(n, 10, 2), 3), x = round(runif(n, 0.5, 10), 3), z = round(rnorm(n), 3),
  w = round(runif(n, 20, 80), 3), pos = round(rexp(n) + 0.1, 3), n = sample(1:12, n, TRUE),
  count = sample(0:20, n, TRUE), k = sample(1:4, n, TRUE), g = sample(c("a", "b", "c"), n, TRUE),
  h = sample(c("u", "v"), n, TRUE), o = sample(c("low", "mid", "high"), n, TRUE), flag = runif(n) > 0.5,
  id = sample(c("apple", "Banana", "cherry", "_x", "10 mg", "9 mg", "<low", "Zed", "a b"), n, TRUE),
  m = ifelse(runif(n) < 0.15, NA, round(rnorm(n), 3)), day = as.Date("2020-01-01") + sample(0:365, n),
  Sepal.Length = round(rnorm(n, 5), 1), `my col` = round(runif(n, 1, 2), 2), class = sample(c("p", "q"), n, TRUE),
  lambda = round(rnorm(n), 2), C = round(rnorm(n), 2), check.names = FALSE
)
write.csv(d, "data.csv", row.names = FALSE)
d$o <- ordered(d$o, c("low", "mid", "high"))

# A matrix is stored as its first row and two fixed weighted sums of each column, which every entry affects.
digest <- function(m) {
  m <- as.matrix(m) + 0
  i <- seq_len(nrow(m))
  unname(rbind(m[1, ], sin(i) %*% m, cos(7 * i) %*% m))
}

reference <- function(text) {
  frame <- suppressWarnings(model.frame(as.formula(text), if (grepl("- m -", text)) complete_m(d) else d,
                                        drop.unused.levels = TRUE))
  x <- model.matrix(terms(frame), frame)
  offset <- model.offset(frame)
  list(formula = unbox(text), rows = unbox(nrow(x)), names = as.character(colnames(x)), assign = attr(x, "assign"),
       x = digest(x), y = digest(model.response(frame)), offset = if (!is.null(offset)) digest(offset))
}

# R drops rows for a column that the formula only removes, and gamlsspy does not.
complete_m <- function(d) {
  d$m <- 0
  d
}

# Terms of random formulas, to cover the algebra and the coding rules beyond the list.
random_side <- function(depth) {
  if (depth == 0 || runif(1) < 0.15) return(sample(c("x", "z", "g", "h", "flag", "o"), 1))
  operator <- sample(c("+", "+", "+", "*", ":", ":", "/", "%in%", "-", "^"), 1)
  if (operator == "^") return(sprintf("(%s + %s)^2", random_side(depth - 1), random_side(depth - 1)))
  text <- paste(random_side(depth - 1), operator, random_side(depth - 1))
  if (operator != "-" && runif(1) < 0.5) sprintf("(%s)", text) else text
}
random <- unique(replicate(100, paste("y ~", random_side(sample(2:3, 1)), sample(c("", "", "- 1"), 1))))
random <- Filter(function(text) ncol(model.matrix(as.formula(text), d)) <= 24, trimws(random))

cases <- lapply(c(readLines("formulas.txt"), random), reference)
lines <- vapply(cases, function(case) toJSON(case, digits = I(11), null = "null"), "")
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), "reference.json")
