"""Pure index arithmetic on integers and NumPy: no torch, no I/O, no world.

Saved states resume through these functions, so their results are part of the state format.
"""
