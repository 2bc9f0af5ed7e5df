"""Rules that every part shares. Nothing here imports torch."""
