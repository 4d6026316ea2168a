"""Seeing a run: its timeline, look-ups in it, and the page that draws it."""
