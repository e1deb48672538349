"""Work that takes many fits: comparing, searching, cross-validating, and many outcomes."""
