"""Training of the two detection networks."""
