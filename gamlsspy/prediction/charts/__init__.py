"""Reference charts: centiles, their bands and curves, z-scores and LMS tables."""
