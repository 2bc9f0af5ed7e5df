"""Influence between time series: transfer entropy, its surrogates and its networks."""
