# The default model for shapes of different species. Give the shapes with --data.
data: SMAL_r
steps: 1200
batch: 1
neuromorph:
  map_size: 60
  smoothness: 5
  redraws: 2
  interpolator_share: 0
