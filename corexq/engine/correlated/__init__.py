"""Both terms of the CorEx bound, TC(X;Y) + TC(Y), from the columns' correlations alone.

One pass adds up the correlations. Everything else here works on small matrices, in numpy.
"""
