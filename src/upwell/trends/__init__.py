"""Forecasts of what people will take up next."""
