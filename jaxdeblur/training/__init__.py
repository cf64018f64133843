"""Synthetic data, losses, and the one optax loop."""
