"""Special functions that stay accurate where the textbook formula cancels or underflows."""
