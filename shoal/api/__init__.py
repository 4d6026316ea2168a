"""The library's one-call functions."""
