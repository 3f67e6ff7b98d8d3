# The authors' settings: 600 epochs of 6,400 pairs. Give the shapes with --data.
# Each call stops after `minutes`; repeat the same command until it reaches `steps`.
data: FAUST_r
steps: 240000
batch: 16
learning_rate: 0.0001
schedule: constant
clip_norm: null
minutes: 8
neuromorph:
  model: {encoder: edge, sharpness: 100, vertices: 2000}
  fewest_vertices: 200
  redraws: 10
  turn_degrees: 180
  geodesic_share: 0
  time_steps: [1, 2, 4, 8]
  time_shares: [0.5, 0.25, 0.125, 0.125]
