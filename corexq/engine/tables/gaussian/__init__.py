"""Continuous factors: a one-factor Gaussian model for each group of columns."""
