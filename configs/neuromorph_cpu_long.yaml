# The paper's model and losses, narrower and from coarse to fine: some hours on a CPU.
# Give the shapes with --data.
data: FAUST_r
steps: 48000
batch: 2
learning_rate: 0.003
neuromorph:
  model: {encoder: edge, sharpness: 50, vertices: 1536, width: 64}
  start: random
  optimiser: muon
  redraws: 6
  turn_degrees: 10
  geodesic_share: 0.1
  time_steps: [1, 1, 1, 1]
  time_shares: [0.2, 0.4, 0.28, 0.12]
  vertex_shares: [0.333, 0.5, 0.666, 1]
