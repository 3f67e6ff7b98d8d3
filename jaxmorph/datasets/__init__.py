"""Loaders for benchmark folders, and shape generators."""
