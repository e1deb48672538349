"""The parameters and distribution that a fitted model gives to its own rows or new ones."""
