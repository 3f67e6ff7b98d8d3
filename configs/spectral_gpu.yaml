# The most accurate encoder for FAUST_r, for one GPU. Give the shapes with --data.
# It trains no interpolator; morphs use the bundled one.
data: FAUST_r
steps: 2000
batch: 8
neuromorph:
  start: random
  interpolator_share: 0
