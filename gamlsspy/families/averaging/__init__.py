"""The distribution of a response whose linear predictors are uncertain, as at a new level of a random effect."""
