"""Kernels of the default tracking method."""
