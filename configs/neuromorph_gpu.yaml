# The paper's model and losses on a short schedule, for one GPU. Give the shapes with --data.
data: FAUST_r
steps: 7000
batch: 32
learning_rate: 0.003
neuromorph:
  model: {encoder: edge, sharpness: 50, vertices: 1024, precision: bfloat16}
  optimiser: muon
  redraws: 4
  turn_degrees: 20
  time_steps: [1, 1]
  time_shares: [0.4, 0.6]
