"""What was done and what is left: one model, and its renderings."""
