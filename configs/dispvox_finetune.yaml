# Fine-tune the bundled weights on a few dozen shapes.
method: dispvox
data: data/samba.npz
steps: 1600
batch: 32
seed: 1
dispvox:
  start_from: dispvox
  model: {grid: 64, precision: bfloat16}
  augmentation: {sparse: 0.05, stretch: 0.04}
  learning_rate: 0.002
  hold_out: true
