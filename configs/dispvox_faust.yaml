# From scratch on the 80 training shapes of FAUST_r.
method: dispvox
data: data/FAUST_r
steps: 1616
batch: 32
dispvox:
  model: {grid: 64, precision: bfloat16}
  first_share: 0.713
