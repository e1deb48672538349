"""The criterion that chooses the priors' parameters, and the fit of a model without random effects by it."""
