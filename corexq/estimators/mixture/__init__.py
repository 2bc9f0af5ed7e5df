"""Information from a mixture model of all the columns together."""
