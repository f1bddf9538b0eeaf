"""The sizes past which a kernel is refused. docs/language.md lists them."""

UNROLL = 4096
"""Iterations of an unrolled loop, multiplied over nested ones; also the items of a tuple or list."""

NESTING = 100
"""Branches and loops inside one another, through helpers too."""

CALL_DEPTH = 100

ARGUMENT_DEPTH = 32

OPERATIONS = 400_000
"""Operations in a kernel once its helpers are inlined."""

PRIVATE_BYTES = 32 * 1024
"""The size of one array that a kernel makes."""

ALL_PRIVATE_BYTES = 256 * 1024

SPECIALISED_EXTENT = 4
"""The longest axis of an argument that a kernel may be specialised on."""

BOUNDED_EXTENT = 64
"""The longest captured array, or slice with constant bounds, that a kernel may be specialised on."""
