"""Splits, runs and reports. It is handed functions that fit, and picks no method itself."""
