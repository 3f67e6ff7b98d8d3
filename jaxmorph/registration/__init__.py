"""Whole registrations, and the warp that they give."""
