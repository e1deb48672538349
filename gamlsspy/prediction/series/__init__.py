"""Questions that join the rows of a series: predictions `given` other rows, decorrelated residuals and draws."""
