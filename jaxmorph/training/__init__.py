"""The training step, loop, sharding and checkpoints."""
