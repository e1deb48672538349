"""The algorithm of R's gamlss: cycles of scoring steps, and its rules for lambda.

It is all of ``method="rs"``. The default method uses it for models of ordinary terms, to warm up the others, and for
terms that ask for one of R's rules by name, as ``df=`` does.
"""
