# The most accurate encoder for FAUST_r, for one GPU. Give the shapes with --data.
# It trains no interpolator, so use it for maps only.
data: FAUST_r
steps: 2000
batch: 8
neuromorph:
  start: random
  interpolator_share: 0
