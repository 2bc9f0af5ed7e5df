"""From documents to a matrix of words."""
