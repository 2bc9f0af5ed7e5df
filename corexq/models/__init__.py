"""The estimators: parameters, `fit`, and methods that call `analysis` and `views`."""
