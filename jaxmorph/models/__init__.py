"""Networks with their losses, the encoder protocol and the weights store."""
