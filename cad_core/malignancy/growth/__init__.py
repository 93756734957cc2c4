"""The two-time-point model: how malignant the change of a nodule's shape looks."""
