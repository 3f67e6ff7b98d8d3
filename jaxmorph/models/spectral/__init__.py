"""The spectral encoder: intrinsic, and trained without labels."""
