"""Pure JAX building blocks."""
