"""Dependence between rows by a Gaussian copula.

Each row keeps its own distribution F, and the `normal_scores` z = Phi^-1(F(y)) are jointly normal with a correlation
matrix R. That adds -log|R| / 2 - z'(R^-1 - I)z / 2 to the log-likelihood (Song 2000; Masarotto and Varin 2012).
`series` says where the rows are, `structures` gives R, and `whitening` applies its inverse root in linear time.
"""
