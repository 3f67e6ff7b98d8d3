# The paper's model on small meshes, for a CPU. Give the shapes with --data.
data: FAUST_r
steps: 2500
batch: 4
learning_rate: 0.003
neuromorph:
  model: {encoder: edge, sharpness: 30, vertices: 256}
  optimiser: muon
  redraws: 6
  turn_degrees: 20
  time_steps: [1, 1, 2]
  time_shares: [0.5, 0.35, 0.15]
