"""One template on every shape of a collection, and a model of how they vary."""
