"""Checks of gamlsspy against published figures, R and simulations. Run them from the project's root."""
