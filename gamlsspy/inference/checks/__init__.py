"""Tests of whether a model holds. `table` gathers them, and docs/checking.md has the methods."""
