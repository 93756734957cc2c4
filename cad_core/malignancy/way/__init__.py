"""The classifier of Way et al.: an outline of its own, and features of its surface and of the band around it."""
