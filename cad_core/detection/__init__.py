"""Engines that turn a scan into marks."""
