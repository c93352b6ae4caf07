"""What is wrong with the values of a log that was read correctly.

`glitches` finds `markers` and then `spikes`, both by the `evidence` of other columns. Then `angles` are unwrapped.
"""
