"""Drawings, plots and reports, made from plain values."""
