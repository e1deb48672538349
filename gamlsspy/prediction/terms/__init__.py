"""What each term of a model does: its contribution, and a smooth or random term in detail."""
