"""How well a fitted model suits some rows: residuals, scores and checks."""
