# The default model for shapes of different species. Give the shapes with --data.
data: SMAL_r
steps: 1500
batch: 8
learning_rate: 0.002
neuromorph:
  optimiser: muon
  map_size: 60
  smoothness: 5
  interpolator_share: 0
