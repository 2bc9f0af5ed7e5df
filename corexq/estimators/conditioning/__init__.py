"""Conditioning on more columns than neighbours or strata can hold."""
