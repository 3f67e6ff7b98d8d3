# DispVoxNets as the poster trains it: one refinement, taught by the point projection loss alone.
# The poster gives no layer table or augmentation ranges, so those are our reconstruction.
method: dispvox
data: data/thin_plate.npz
steps: 10000
batch: 32
dispvox:
  model: {grid: 64, refinements: 1}
  displacement_weight: 1.0
  projection_weight: 1.0
  partner_weight: 0.0
  hold_out: true
