"""The operations of the IR, each with one meaning on every device."""

import enum
from dataclasses import dataclass


class Op(enum.Enum):
    """A pure operation. Operands have one type, which is the result's too, unless stated.

    On vectors it works lane by lane, and all its operands have as many lanes as its result.
    """

    __hash__ = object.__hash__

    # Integers wrap. Floats round once for each operation, unless the kernel allows contraction.
    ADD = "add"
    SUB = "sub"
    MUL = "mul"
    NEG = "neg"
    # Truncating, for integers, where the divisor must be nonzero and the quotient must fit.
    DIV = "div"
    REM = "rem"
    # Integers only, with NumPy's meaning for every input: x // 0 == x % 0 == 0.
    FLOOR_DIV = "floor_div"
    FLOOR_MOD = "floor_mod"
    # (I64, I64) to BOOL: whether the sum, difference or product does not wrap.
    ADD_FITS = "add_fits"
    SUB_FITS = "sub_fits"
    MUL_FITS = "mul_fits"
    # Integers only.
    MIN = "min"
    MAX = "max"
    # Integers or BOOL.
    AND = "and"
    OR = "or"
    XOR = "xor"
    NOT = "not"
    # The count must lie in [0, bits). SHR keeps the sign of a signed type.
    SHL = "shl"
    SHR = "shr"
    # These give BOOL. With a NaN, only NE is true. BOOL operands allow EQ and NE alone.
    EQ = "eq"
    NE = "ne"
    LT = "lt"
    LE = "le"
    # (BOOL condition, if true, if false), of any type.
    SELECT = "select"
    # To any type but BOOL. Between integers it wraps; to a float it rounds to nearest even; from a float to
    # an integer it truncates and saturates, and NaN gives 0. For vectors, the float must be in range.
    CONVERT = "convert"
    # Between types of one width.
    BITCAST = "bitcast"
    # F32 or F64 to the U16 bits of the nearest float16, and such bits to F32.
    PACK_HALF = "pack_half"
    UNPACK_HALF = "unpack_half"
    # A vector of one scalar for each lane, or of one for all.
    PACK = "pack"
    # (vector, I32 constant) to the scalar in that lane.
    LANE = "lane"
    # (vector, vector, an I32 constant for each lane of the result), which numbers the lanes of both.
    SHUFFLE = "shuffle"
    # A vector of BOOL to BOOL.
    ANY = "any"


FITS = {Op.ADD: Op.ADD_FITS, Op.SUB: Op.SUB_FITS, Op.MUL: Op.MUL_FITS}
COMPARISONS = frozenset({Op.EQ, Op.NE, Op.LT, Op.LE})
ACROSS_LANES = frozenset({Op.PACK, Op.LANE, Op.SHUFFLE, Op.ANY})
HIGH_LEVEL = frozenset({Op.FLOOR_DIV, Op.FLOOR_MOD, *FITS.values()})
"""The operations that the passes lower, so that no writer sees them."""


class Builtin(enum.Enum):
    """A pure function of OpenCL's library, by its OpenCL C name. Operands and result have one type."""

    __hash__ = object.__hash__

    ACOS = "acos"
    ACOSH = "acosh"
    ASIN = "asin"
    ASINH = "asinh"
    ATAN = "atan"
    ATAN2 = "atan2"
    ATANH = "atanh"
    CBRT = "cbrt"
    CEIL = "ceil"
    COPYSIGN = "copysign"
    COS = "cos"
    COSH = "cosh"
    COSPI = "cospi"
    ERF = "erf"
    ERFC = "erfc"
    EXP = "exp"
    EXP2 = "exp2"
    EXPM1 = "expm1"
    FABS = "fabs"
    FLOOR = "floor"
    FMA = "fma"
    FMAX = "fmax"
    FMIN = "fmin"
    FMOD = "fmod"
    HYPOT = "hypot"
    LGAMMA = "lgamma"
    LOG = "log"
    LOG10 = "log10"
    LOG1P = "log1p"
    LOG2 = "log2"
    NEXTAFTER = "nextafter"
    POW = "pow"
    REMAINDER = "remainder"
    RINT = "rint"
    RSQRT = "rsqrt"
    SIN = "sin"
    SINH = "sinh"
    SINPI = "sinpi"
    SQRT = "sqrt"
    TAN = "tan"
    TANH = "tanh"
    TGAMMA = "tgamma"
    TRUNC = "trunc"
    # (float, I32) to float, and float to I32.
    LDEXP = "ldexp"
    ILOGB = "ilogb"
    # Integers.
    CLZ = "clz"
    MUL_HI = "mul_hi"
    POPCOUNT = "popcount"


class QueryOp(enum.Enum):
    """What a work-item can ask about its launch, padding included. Launches have no global offset."""

    GLOBAL_ID = "global_id"
    LOCAL_ID = "local_id"
    GROUP_ID = "group_id"
    LOCAL_SIZE = "local_size"
    NUM_GROUPS = "num_groups"


ITEM_IDS = frozenset({QueryOp.GLOBAL_ID, QueryOp.LOCAL_ID})


@dataclass(frozen=True, slots=True)
class LaunchSize:
    """The size or number of the groups on one of OpenCL's axes."""

    op: QueryOp
    axis: int


class AtomicOp(enum.Enum):
    """A relaxed read-modify-write with device scope, on a 32- or 64-bit integer.

    ADD takes floats too, on a device with PTX. Only such a device has RELEASE and ACQUIRE, for 64 bits.
    """

    ADD = "add"
    SUB = "sub"
    MIN = "min"
    MAX = "max"
    AND = "and"
    OR = "or"
    XOR = "xor"
    EXCHANGE = "exchange"
    # (expected, value)
    COMPARE_EXCHANGE = "compare_exchange"
    # An addition that follows all earlier accesses, and gives 0.
    RELEASE = "release"
    # A load that precedes all later accesses. It ignores its operand.
    ACQUIRE = "acquire"


class SubGroupOp(enum.Enum):
    """A query of the sub-group, or an exchange within it."""

    # The full width, and the items of this sub-group, which may be fewer.
    SIZE = "size"
    MEMBERS = "members"
    ID = "id"
    COUNT = "count"
    LANE = "lane"
    BARRIER = "barrier"
    # (U32 value, U32 lane), where the lane is one of the members.
    SHUFFLE = "shuffle"
    # BOOL to BOOL.
    ALL = "all"
    ANY = "any"


class TensorOp(enum.Enum):
    """A step of a matrix product. `_collective/tiles/tensor_cores.py` says what each lane of a warp gets."""

    # By a whole warp: four cells on the left, two on the right and four sums, to the new sums. All are F64,
    # or else the cells are U32 with two float16 each, and the sums are F32.
    MULTIPLY = "multiply"
    # By a whole warp: four U32 from four 8 by 8 matrices of float16 in local memory.
    LOAD = "load"
    LOAD_TRANSPOSED = "load_transposed"
    # (I32 constant, BOOL): start to copy 4, 8 or 16 bytes to local memory from global, or zeros if false.
    COPY = "copy"
    # End a batch of copies.
    COMMIT = "commit"
    # (I32 constant): wait until at most so many of this item's batches are unfinished.
    WAIT = "wait"
    # An I32 or I64 unchanged, which the driver can then neither compute again nor take apart.
    HIDE = "hide"
