"""Correspondence, interpolation and registration for shapes that bend."""
