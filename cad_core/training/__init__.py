"""Fitting the models to labelled scans."""
