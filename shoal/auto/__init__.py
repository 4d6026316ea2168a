"""The default method. docs/design.md has its model in equations."""
