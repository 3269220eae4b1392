"""Keeping precomputed lists fresh on a budget."""
