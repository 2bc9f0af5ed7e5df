"""A fitted model of a table as one probability distribution over its rows."""
