"""Give one shape the texture, labels and rig of another, through a match."""
