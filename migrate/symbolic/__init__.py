"""Gradients of symbolic Keras tensors, which were built before any tape existed.

observe   observer, with keras_calls, keras_models and keras_attributes, fills `facts`
find      executions gives each site its `units`: a slice to run again (slicing, anchors,
          suppliers, feeds), or a recording of the statements where they stand
refuse    hazards, moving, layers, settings, overrides and contents
write     rewriting, taping, probe and writing for a slice, and recorder for a recording
join      planner picks a way for each site, and assembly checks the edits together
"""
