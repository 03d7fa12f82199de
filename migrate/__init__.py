"""The static half of retape: finds, plans and rewrites. It never imports TensorFlow."""
