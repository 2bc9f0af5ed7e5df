"""The fitting algorithms, on tensors alone: no pandas, scikit-learn or files."""
