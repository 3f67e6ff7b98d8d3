"""Whole morphs, built on a match."""
