"""Changes to a region's IR that keep its meaning. `pipeline` lists those that every region goes through.

It imports `ir`.
"""
