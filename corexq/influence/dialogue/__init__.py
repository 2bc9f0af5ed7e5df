"""Influence in conversation: coordination of style and of length."""
