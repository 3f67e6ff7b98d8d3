# A coarse grid that a CPU can train.
method: dispvox
data: data/thin_plate.npz
steps: 3000
batch: 4
dispvox:
  model: {grid: 32}
  points: 2048
  hold_out: true
