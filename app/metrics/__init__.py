"""Prometheus metrics. All come from the database, so every process gives the same figures, after a restart too."""
