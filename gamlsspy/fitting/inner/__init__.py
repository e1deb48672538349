"""The best coefficients under given priors: a quadratic model of the objective, and trust-region steps on it."""
