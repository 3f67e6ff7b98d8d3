"""Mesh correspondence and interpolation: networks, losses and pure functions."""
