# The bundled matching weights:
#   python train/make_shapes.py shapes
#   jaxmorph train train/matching_weights.yaml -o runs/matching
#   cp runs/matching/weights.safetensors jaxmorph/assets/neuromorph.safetensors
data: shapes/meshes
steps: 9000
batch: 8
learning_rate: 0.002
neuromorph:
  start: random
  optimiser: muon
  redraws: 2
  interpolator_share: 0.6
  pair_within_folders: true
