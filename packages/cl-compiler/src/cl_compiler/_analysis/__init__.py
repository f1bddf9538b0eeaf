"""Services that answer questions about the IR and never change it. Any pass may ask them.

| Question | Service |
| What values can this integer take? Is this index in bounds? | `ranges.Ranges` |
| Is this value the same for all active work-items of a group? | `agreement.Agreement` |
| Can a work-item that has stopped still compute it? | `uniformity.Uniformity` |
| What does this loop assign, and does it contain a barrier? | `survey.Survey` |

This folder may import `_ir` and cl_core.
"""
