"""A layer whose groups are decided by a function that scores pairs of columns."""
