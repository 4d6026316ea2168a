"""The daemon: its configuration, the parts that this names, and keeping them running."""
