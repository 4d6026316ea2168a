"""What a tracker remembers."""
