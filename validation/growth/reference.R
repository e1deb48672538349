# Fit BCTo with pb(age^POWER) in every parameter to the Dutch boys' BMI, and write the data, z-scores and centiles.
#
#     Rscript reference.R POWER OUTPUT.csv
suppressMessages(library(gamlss))
args <- commandArgs(TRUE)
d <- transform(gamlss.data::dbbmi, t = age^as.numeric(args[1]))
m <- gamlss(bmi ~ pb(t), ~ pb(t), ~ pb(t), ~ pb(t), family = BCTo, data = d, n.cyc = 200, trace = FALSE)
for (cent in c(0.4, 3, 50, 97, 99.6)) {
  d[[as.character(cent)]] <- qBCTo(cent / 100, fitted(m), fitted(m, "sigma"), fitted(m, "nu"), fitted(m, "tau"))
}
write.csv(cbind(d, z = resid(m), aic = AIC(m), df = m$df.fit), args[2], row.names = FALSE)
