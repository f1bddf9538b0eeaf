"""Run kernels in CPython, once for each work-item, and report what hardware hides.

It may import `_pipeline` and the layers below, and is loaded at the first simulated launch.

    launching    one launch, from its arguments to its event
    captures     stand-ins for the arguments, and for whatever leads to a captured array
    memory       device arrays on the host
    arrays       the arrays that a kernel sees, which tell `races` of each access
    races        who touched each element, and which accesses conflict
    work_items   the intrinsics
    groups       the groups, sub-groups and items of a launch
    scheduling   the order in which a group's items run, and its barriers
    progress     how far an item has come, which decides who meets at a barrier
    counting     the iterations of loops, for `progress`
    frames       where in the user's code an item is
"""
