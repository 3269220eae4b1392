"""Numba code on plain arrays. Nothing here knows of ids, files or frames."""
