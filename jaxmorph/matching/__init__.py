"""Whole matches: candidate maps, their fit, the choice between them, and lifting."""
