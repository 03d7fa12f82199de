"""Where each tape opens, what it watches, and how it reaches the call."""
