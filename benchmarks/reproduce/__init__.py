"""The experiments of the two chapters, run with shoal."""
