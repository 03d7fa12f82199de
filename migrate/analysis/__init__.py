"""Who calls whom and what may flow where, found by running the program on abstract values.

No code of the user's is executed. `entries` picks the programs to run, `machine` and its
neighbours run them, and the result is a `trace` of ops and gradient calls for the planner.
"""
