"""The sizes and costs by which cl_array chooses between ways to do the same work.

They affect speed, and at most the rounding of a sum. Sizes count elements unless they say bytes. The shape of
a tile that a kernel's code is written around stays beside that kernel.
"""

from __future__ import annotations

import functools

import cl_core as cl
from cl_array._base.layout import pieces
from cl_core.extend import quirks

# Devices.
GROUP = 256  # The work-items in a group of the GPU algorithms, unless a device or a kernel allows fewer.
SMALLEST_GROUP = 32
SMALL_GROUP = 64
LOCAL_BYTES_FOR_DRIVER = 256  # A driver may keep some local memory for itself.
VECTOR = 8  # The lanes of a CPU's vector.
THIN = 16  # A shorter axis does not fill a vector register, or a GPU's memory transaction.
SHORT_LINE = 32  # One work-item reduces or scans a line of up to this length.
STRIP = 2048  # The columns that a CPU core walks down together.
CPU_SHARE = 1 << 15  # The least work that is worth a core of its own.
CPU_CACHE_BYTES = 1 << 15
GPU_CACHE_ELEMENTS = 1 << 18
GPU_ITEMS_PER_UNIT = 8192  # The work-items that keep a compute unit busy in a reduction. A scan takes half.

# Fusion. A cost is a time, given as the bytes that memory could move in it.
FUNCTION_COST = 6.0  # One element of an operation such as `exp`.
FREE_ARITHMETIC = 3.5  # Up to this cost per element, arithmetic overlaps with the kernel's memory traffic.
LAUNCH_COST = 1 << 18
LARGE = 1 << 18  # An allocation of this many bytes is not kept alive just for a smaller pending result.
SLICED_WEIGHT = 48  # A heavier pending array is materialised when an expression reads a view of it.
MAX_WEIGHT = 216  # What one kernel computes of an expression; see `_lazy/weights.py`.
FORMULA_WEIGHT, FORMULA_DEPTH = 1200, 48  # It takes more of a shallow one, if the device has the parameters.
FUSED_RANK = 4  # Rolls, pads and joins of more axes, or of more parts, are copied at once.
FUSED_PARTS = 4
PACK_COST = 8.0  # Packing a selection, or unpacking it, for each element of the mask.
SPARSE_MASK = 16  # If a mask keeps less than one element in this many, its selection is packed at once.
GPU_LAUNCH_COST = 1 << 24  # Against packing, which takes a launch, a GPU may do this much needless work.
MOST_UNPACKED_USES = 3  # A selection that this many kernels have read in place is packed for the next.
MOST_FROZEN_COPIES = 4  # For this many sets of captured values, a vectorized function gets its own kernel.

# On a CPU, NumPy computes a result of up to this size in less time than it takes to describe it to a kernel.
DIRECT_UP_TO = 1 << 15
# Any other device needs copies for that, so only arrays of up to this size come to the host for it.
MIRRORED_UP_TO = 1 << 13
ROUND_TRIP_UP_TO = 1 << 11  # On a CPU, the host waits for a function such as `exp` of so few elements.
EMPTY_VALUE_UP_TO = 64  # So short an array from `empty` starts in NumPy's memory.

# Element-wise kernels.
FINELY_PLANNED_FROM = 1 << 15  # With less work, extents between two powers of two share a plan.
COPY_KERNEL_FROM = 1 << 15
CPU_FILL_KERNEL_FROM, GPU_FILL_KERNEL_FROM = 1 << 17, 1 << 22
GPU_TUNED_FROM = 1 << 20  # With less work, the choice of kernel makes no difference on a GPU.
RANGE_KERNEL_FROM = 1 << 16  # A shorter range is faster to upload from NumPy, and compiles nothing.
BATCH = 4  # The elements that a work-item loads before it uses any.
BATCH_COST = 12  # A costlier element hides the latency of loads by itself, so it is not batched.
TRANSPOSE_LOCAL_BYTES = 17 * 1024  # A padded tile of the widest dtype.
CPU_RUN = 1 << 13  # The part of a row that one work-item loops over.
CPU_TILE, GPU_TILE = (1, 256, 8), (1, 8, 32)  # The groups for operands whose memory orders differ.

# Reductions and scans.
SHORT_SUM = 7  # Up to this many floats along one of several axes are added without compensation.
GPU_ONE_PASS = 128  # A work-item reads so many elements in less time than a second launch takes.
REDUCTION_BATCH_FROM = 1 << 17
CPU_ROWS = 8  # The rows that a core's prefetcher can follow at once, however far apart they are.
CPU_SECOND_PASS_FROM = 1 << 19
CORES_TO_SHARE_A_SCAN = 4  # Sharing takes two passes, which beat one only with this many cores for a line.

# Matrix products.
THIN_PRODUCT = 4  # A result with up to this many rows or columns would leave most of a tile idle.
CPU_THIN_PRODUCT = 11
SHORT_PRODUCT = 16  # One work-item computes a sum of up to this length.
FEW_RESULTS = 256  # On a GPU it does so only for matrices with fewer elements than this.
TALL_PRODUCT_FROM, TALL_PRODUCT_AREA = 1 << 16, 16  # One extent, and the product of the other two, on a CPU.
TINY_PRODUCT = 1 << 11  # So few multiplications are done one by one, in an order that NumPy can follow.
SMALL_PRODUCT = 1 << 20  # A matrix of up to this size times a vector is one fused reduction.
PRODUCT_SPLIT_LENGTH = 256  # The shortest part of the summed axis that is worth a group of its own.
SEARCH_PRODUCT = 2048, 512  # The side and the summed axis from which, and with which, tilings are timed.
INTEGER_PRODUCT_KERNEL_FROM = 1 << 18  # NumPy has BLAS for floats only. This counts multiplications.
THIN_GROUPS_PER_UNIT = 4
THIN_SPLIT_FROM = 24  # The rounds of loads that take as long as a launch.

# Factorisations. Sizes are sides of matrices, unless they say otherwise.
FACTOR_BY_ITEMS_FROM = 256  # The matrices in a stack that is worth a kernel for its own shape.
CPU_JACOBI_UP_TO = 64  # The elements of a matrix whose eigenvalues a CPU's kernel finds faster than LAPACK.
CPU_FACTOR_KERNEL_FROM = 1 << 14  # The elements in a stack that is worth it, since LAPACK needs no compiling.
FACTOR_STRIPS_UP_TO, CHOLESKY_STRIPS_UP_TO = 1024, 2048  # In a larger matrix, products do most of the work.
FACTOR_PANEL, CHOLESKY_PANEL = 256, 512  # The summed axis of those products.
QR_SHARE, QR_GROUPS_PER_UNIT = 1 << 11, 4  # The fewest elements of a panel for a group, and the most groups.
BIDIAGONAL_ONE_GROUP_UP_TO = 128  # A larger matrix takes two launches for each column.

# Sparse matrices. Sizes count entries and rows together.
SPARSE_GROUP, SPARSE_BATCH = 128, 4  # A GPU's group, and the entries that each work-item loads at once.
SPARSE_BLOCK = 896  # The short rows that a GPU's group multiplies at once, in local memory.
SPARSE_SHORT_ROW = 128
SPARSE_PIECE = 4096  # The part of a long row that a GPU's group takes.
SPARSE_DIRECT_UP_TO = 1 << 17  # On a CPU, SciPy multiplies a smaller matrix in less time than a launch.
CPU_SOLVER_KERNEL_UP_TO, GPU_SOLVER_KERNEL_UP_TO = 1 << 18, 1 << 15  # One group then beats several launches.
SOLVER_KERNEL_WORK = 1 << 24  # What one such launch does, so that Ctrl-C and a GPU's watchdog need not wait.

# Other algorithms.
LONGEST_COUNTING_SORT = 256
TAGGED_ARGSORT_FROM = 1 << 12  # Below this, a launch costs more than NumPy's stable sort.
GATHER_STRIDE_BYTES = 128  # Reading with a longer step costs more than transposing the result afterwards.
SCATTER_TABLE_RATIO = 16  # A table of last writers may be this many times as long as the indices.
HISTOGRAM_LOCAL_BYTES = 16 * 1024
FEW_CORRELATION_RESULTS = 1 << 12  # Fewer cannot keep a device busy, so each becomes a parallel sum.
SPARSE_CHOICE_FROM = 1 << 16  # Shuffling a smaller population whole costs no more than a few launches.
FFT_BYTES_PER_ITEM = 256  # What a work-item can keep in registers.
FFT_RUN_BYTES = 64  # What neighbouring work-items must move together to use the memory bus well.


def is_cpu(device: cl.Device) -> bool:
    """Whether to use the CPU form of an algorithm on a device."""
    return device.type == "cpu"


def launch_cost(device: cl.Device) -> int:
    """The cost of packing a selection, beyond that of its elements."""
    return LAUNCH_COST if is_cpu(device) else GPU_LAUNCH_COST


def is_small(size: int, device: cl.Device) -> bool:
    """Whether an operation on so many elements is for the direct path, if the device has one."""
    return size <= DIRECT_UP_TO and (size <= MIRRORED_UP_TO or device.type == "cpu")


def vectorises_items(device: cl.Device) -> bool:
    """Whether a CPU runs neighbouring work-items as one vector even if they have loops or padding."""
    driver = quirks(device)
    return is_cpu(device) and (
        driver.driver == "intel-cpu" or (driver.driver == "pocl" and driver.version >= (7,))
    )


@functools.cache
def group_size(device: cl.Device, wanted: int = GROUP) -> int:
    """The wanted power of two, or else the largest that a device allows on the first axis."""
    return min(wanted, 1 << min(device.max_work_group_size, device.max_work_item_sizes[0]).bit_length() - 1)


def cpu_chunk(total: int, device: cl.Device) -> int:
    """The length of the chunks into which a CPU's cores split a pass over `total` elements."""
    return max(pieces(total, 4 * device.compute_units), CPU_SHARE)
