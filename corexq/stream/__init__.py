"""Rows in batches, and the reducer that adds up a function of them. It knows no model."""
