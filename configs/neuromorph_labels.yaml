# The paper's encoder at half its width, taught by true maps. The shapes can come from
#   python train/make_registered.py upright --only bodies animals
data: upright
steps: 24000
batch: 2
learning_rate: 0.004
neuromorph:
  model: {encoder: edge, sharpness: 50, vertices: 768, width: 64}
  start: random
  labels: true
  optimiser: muon
  redraws: 1
  turn_degrees: 15
  interpolator_share: 0.2
