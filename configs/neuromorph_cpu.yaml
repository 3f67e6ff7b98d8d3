# The paper's model, narrower and on small meshes, for a CPU. Give the shapes with --data.
data: FAUST_r
steps: 8000
batch: 2
learning_rate: 0.003
neuromorph:
  model: {encoder: edge, sharpness: 30, vertices: 256, width: 64, blocks: 4}
  optimiser: muon
  redraws: 6
  turn_degrees: 15
  geodesic_share: 0.25
  time_steps: [1, 1]
  time_shares: [0.5, 0.5]
