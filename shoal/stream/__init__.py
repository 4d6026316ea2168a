"""Time: windows, the tracker, and the loop that drives it."""
