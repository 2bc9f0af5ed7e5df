"""Discrete factors: a latent class model for each group of columns."""
