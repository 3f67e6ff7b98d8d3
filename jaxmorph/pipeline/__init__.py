"""Host-level calls: prepare, run, refine, lift and report."""
