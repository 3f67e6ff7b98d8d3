# Fine-tune the bundled weights on a sequence long enough to need no invented bends.
method: dispvox
data: data/thin_plate.npz
steps: 1920
batch: 32
seed: 1
dispvox:
  start_from: dispvox
  model: {grid: 64, precision: bfloat16}
  augmentation: {sparse: 0.05, stretch: 0.02, bend: 0.0, yaw: 0.05, mirror: false}
  learning_rate: 0.002
  hold_out: true
