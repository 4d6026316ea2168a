"""Kernels of the chapter's temporal methods."""
