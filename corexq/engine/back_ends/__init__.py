"""Groups that a back end finds from scores for pairs of columns, and curves through them."""
