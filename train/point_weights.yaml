# The bundled point encoder:
#   python train/make_registered.py registered
#   jaxmorph train train/point_weights.yaml -o runs/points
#   python train/bundle.py runs/points points
data: registered
steps: 14000
batch: 4
neuromorph:
  start: random
  model: {encoder: points}
