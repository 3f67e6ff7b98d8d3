"""Host geometry on plain NumPy arrays."""
