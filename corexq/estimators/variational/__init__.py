"""Lower bounds on mutual information, from a critic trained in torch."""
