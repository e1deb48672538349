"""Families made from any other family, such as truncated ones and mixtures."""
