# The bundled edge encoder, which is the paper's at half its width:
#   python train/make_registered.py upright --only bodies animals
#   jaxmorph train train/edge_weights.yaml -o runs/edge
#   python train/bundle.py runs/edge edge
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
