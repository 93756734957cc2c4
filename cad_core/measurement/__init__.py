"""Outlines of nodules, and what is measured on them."""
