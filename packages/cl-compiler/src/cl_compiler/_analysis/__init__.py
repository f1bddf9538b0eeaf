"""Services that answer questions about the IR and never change it. Any pass may ask them.

- `ranges.Ranges`: which values can this integer take? Is this index in bounds?
- `agreement.Agreement`: is this value the same for all active items of a work-group?
- `uniformity.Uniformity`: can an item that has stopped still compute it?
- `survey.Survey`: what does this loop assign, and does it contain a barrier?

This folder may import `_ir` and cl_core.
"""
