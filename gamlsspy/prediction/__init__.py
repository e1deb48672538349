"""Questions about a fitted model on its own rows or new ones: parameters, centiles, residuals, scores and terms."""
