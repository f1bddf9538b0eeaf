"""The constants that we use from the SPIR-V specification and its OpenCL.std instruction set."""

from typing import Final

MAGIC: Final = 0x07230203


class Opcode:
    """The instructions. These are plain classes, since an enum's members are slow to reach."""

    NAME: Final = 5
    EXTENSION: Final = 10
    EXT_INST_IMPORT: Final = 11
    EXT_INST: Final = 12
    MEMORY_MODEL: Final = 14
    ENTRY_POINT: Final = 15
    EXECUTION_MODE: Final = 16
    CAPABILITY: Final = 17
    TYPE_VOID: Final = 19
    TYPE_BOOL: Final = 20
    TYPE_INT: Final = 21
    TYPE_FLOAT: Final = 22
    TYPE_VECTOR: Final = 23
    TYPE_ARRAY: Final = 28
    TYPE_POINTER: Final = 32
    TYPE_FUNCTION: Final = 33
    CONSTANT_TRUE: Final = 41
    CONSTANT_FALSE: Final = 42
    CONSTANT: Final = 43
    CONSTANT_COMPOSITE: Final = 44
    FUNCTION: Final = 54
    FUNCTION_PARAMETER: Final = 55
    FUNCTION_END: Final = 56
    FUNCTION_CALL: Final = 57
    VARIABLE: Final = 59
    LOAD: Final = 61
    STORE: Final = 62
    IN_BOUNDS_ACCESS_CHAIN: Final = 66
    IN_BOUNDS_PTR_ACCESS_CHAIN: Final = 70
    DECORATE: Final = 71
    VECTOR_SHUFFLE: Final = 79
    COMPOSITE_CONSTRUCT: Final = 80
    COMPOSITE_EXTRACT: Final = 81
    CONVERT_F_TO_U: Final = 109
    CONVERT_F_TO_S: Final = 110
    CONVERT_S_TO_F: Final = 111
    CONVERT_U_TO_F: Final = 112
    U_CONVERT: Final = 113
    S_CONVERT: Final = 114
    F_CONVERT: Final = 115
    BITCAST: Final = 124
    S_NEGATE: Final = 126
    F_NEGATE: Final = 127
    I_ADD: Final = 128
    F_ADD: Final = 129
    I_SUB: Final = 130
    F_SUB: Final = 131
    I_MUL: Final = 132
    F_MUL: Final = 133
    U_DIV: Final = 134
    S_DIV: Final = 135
    F_DIV: Final = 136
    U_MOD: Final = 137
    S_REM: Final = 138
    LOGICAL_EQUAL: Final = 164
    LOGICAL_NOT_EQUAL: Final = 165
    LOGICAL_OR: Final = 166
    LOGICAL_AND: Final = 167
    LOGICAL_NOT: Final = 168
    SELECT: Final = 169
    I_EQUAL: Final = 170
    I_NOT_EQUAL: Final = 171
    U_LESS_THAN: Final = 176
    S_LESS_THAN: Final = 177
    U_LESS_THAN_EQUAL: Final = 178
    S_LESS_THAN_EQUAL: Final = 179
    F_ORD_EQUAL: Final = 180
    F_UNORD_NOT_EQUAL: Final = 183
    F_ORD_LESS_THAN: Final = 184
    F_ORD_LESS_THAN_EQUAL: Final = 188
    SHIFT_RIGHT_LOGICAL: Final = 194
    SHIFT_RIGHT_ARITHMETIC: Final = 195
    SHIFT_LEFT_LOGICAL: Final = 196
    BITWISE_OR: Final = 197
    BITWISE_XOR: Final = 198
    BITWISE_AND: Final = 199
    NOT: Final = 200
    CONTROL_BARRIER: Final = 224
    ATOMIC_LOAD: Final = 227
    ATOMIC_EXCHANGE: Final = 229
    ATOMIC_COMPARE_EXCHANGE: Final = 230
    ATOMIC_I_ADD: Final = 234
    ATOMIC_I_SUB: Final = 235
    ATOMIC_S_MIN: Final = 236
    ATOMIC_U_MIN: Final = 237
    ATOMIC_S_MAX: Final = 238
    ATOMIC_U_MAX: Final = 239
    ATOMIC_AND: Final = 240
    ATOMIC_OR: Final = 241
    ATOMIC_XOR: Final = 242
    PHI: Final = 245
    LABEL: Final = 248
    BRANCH: Final = 249
    BRANCH_CONDITIONAL: Final = 250
    RETURN: Final = 253
    RETURN_VALUE: Final = 254
    UNREACHABLE: Final = 255
    GROUP_ALL: Final = 261
    GROUP_ANY: Final = 262
    GROUP_NON_UNIFORM_SHUFFLE: Final = 345
    SUBGROUP_SHUFFLE_INTEL: Final = 5571


class Capability:
    """What a module declares that it needs."""

    ADDRESSES: Final = 4
    KERNEL: Final = 6
    VECTOR16: Final = 7
    FLOAT16_BUFFER: Final = 8
    FLOAT64: Final = 10
    INT64: Final = 11
    INT64_ATOMICS: Final = 12
    GROUPS: Final = 18
    INT16: Final = 22
    INT8: Final = 39
    SUBGROUP_DISPATCH: Final = 58
    GROUP_NON_UNIFORM_SHUFFLE: Final = 65
    SUBGROUP_SHUFFLE_INTEL: Final = 5568
    FP_FAST_MATH_MODE_INTEL: Final = 5837


class Storage:
    """The storage classes."""

    INPUT: Final = 1
    WORKGROUP: Final = 4
    CROSS_WORKGROUP: Final = 5
    FUNCTION: Final = 7


class Decoration:
    """Annotations of an id."""

    BUILT_IN: Final = 11
    CONSTANT: Final = 22
    FP_FAST_MATH_MODE: Final = 40
    ALIGNMENT: Final = 44
    NO_SIGNED_WRAP: Final = 4469


class BuiltIn:
    """The variables that describe a launch."""

    NUM_WORKGROUPS: Final = 24
    WORKGROUP_SIZE: Final = 25
    WORKGROUP_ID: Final = 26
    LOCAL_INVOCATION_ID: Final = 27
    GLOBAL_INVOCATION_ID: Final = 28
    SUBGROUP_SIZE: Final = 36
    SUBGROUP_MAX_SIZE: Final = 37
    NUM_SUBGROUPS: Final = 38
    SUBGROUP_ID: Final = 40
    SUBGROUP_LOCAL_INVOCATION_ID: Final = 41


class Scope:
    """The work-items that an operation concerns."""

    DEVICE: Final = 1
    WORKGROUP: Final = 2
    SUBGROUP: Final = 3


class Semantics:
    """The bits that say how an operation orders memory."""

    RELAXED: Final = 0x0000
    ACQUIRE_RELEASE: Final = 0x0008
    SEQUENTIALLY_CONSISTENT: Final = 0x0010
    WORKGROUP_MEMORY: Final = 0x0100
    CROSS_WORKGROUP_MEMORY: Final = 0x0200


ADDRESSING_PHYSICAL64: Final = 2
MEMORY_MODEL_OPENCL: Final = 2
EXECUTION_MODEL_KERNEL: Final = 6
MODE_VEC_TYPE_HINT: Final = 30
MODE_CONTRACTION_OFF: Final = 31
MODE_SUBGROUP_SIZE: Final = 35
HINT_FLOAT4: Final = 4 << 16 | 5
ACCESS_VOLATILE: Final = 0x0001
ACCESS_ALIGNED: Final = 0x0002
MATH_CONTRACT_INTEL: Final = 0x10000
MATH_FAST: Final = 0x0010
ROUND_TO_NEAREST_EVEN: Final = 0

OPENCL_STD: Final = {
    "acos": 0, "acosh": 1, "asin": 3, "asinh": 4, "atan": 6, "atan2": 7, "atanh": 8, "cbrt": 11, "ceil": 12,
    "copysign": 13, "cos": 14, "cosh": 15, "cospi": 16, "erfc": 17, "erf": 18, "exp": 19, "exp2": 20,
    "expm1": 22, "fabs": 23, "floor": 25, "fma": 26, "fmax": 27, "fmin": 28, "fmod": 29, "hypot": 32,
    "ilogb": 33, "ldexp": 34, "lgamma": 35, "log": 37, "log2": 38, "log10": 39, "log1p": 40,
    "nextafter": 47, "pow": 48, "remainder": 51, "rint": 53, "rsqrt": 56, "sin": 57, "sinh": 59,
    "sinpi": 60, "sqrt": 61, "tan": 62, "tanh": 63, "tgamma": 65, "trunc": 66, "clz": 151,
    "s_mul_hi": 160, "popcount": 166, "vloadn": 171,
    "vstoren": 172, "vload_half": 173, "vstore_half_r": 176, "u_mul_hi": 203,
}  # fmt: skip
