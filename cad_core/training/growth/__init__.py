"""Training the two-time-point model."""
