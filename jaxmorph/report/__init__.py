"""Judging a result without labels."""
