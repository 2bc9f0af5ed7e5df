"""The scikit-learn estimators that users fit."""
