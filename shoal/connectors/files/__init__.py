"""Files: reading logs, graphs and labels as people save them, and writing results."""
