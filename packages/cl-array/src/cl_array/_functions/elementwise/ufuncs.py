"""The ufuncs, under the names of NumPy and of the Array API standard."""

import numpy as np

from cl_array._functions.elementwise.ufunc import Ufunc

absolute = abs = Ufunc(np.absolute)

add = Ufunc(np.add)

arccos = acos = Ufunc(np.arccos)

arccosh = acosh = Ufunc(np.arccosh)

arcsin = asin = Ufunc(np.arcsin)

arcsinh = asinh = Ufunc(np.arcsinh)

arctan = atan = Ufunc(np.arctan)

arctan2 = atan2 = Ufunc(np.arctan2)

arctanh = atanh = Ufunc(np.arctanh)

bitwise_and = Ufunc(np.bitwise_and)

bitwise_count = Ufunc(np.bitwise_count)

bitwise_or = Ufunc(np.bitwise_or)

bitwise_xor = Ufunc(np.bitwise_xor)

cbrt = Ufunc(np.cbrt)

ceil = Ufunc(np.ceil)

conjugate = conj = Ufunc(np.conjugate)

copysign = Ufunc(np.copysign)

cos = Ufunc(np.cos)

cosh = Ufunc(np.cosh)

deg2rad = Ufunc(np.deg2rad)

degrees = Ufunc(np.degrees)

divide = true_divide = Ufunc(np.divide)

divmod = Ufunc(np.divmod)

equal = Ufunc(np.equal)

exp = Ufunc(np.exp)

exp2 = Ufunc(np.exp2)

expm1 = Ufunc(np.expm1)

fabs = Ufunc(np.fabs)

float_power = Ufunc(np.float_power)

floor = Ufunc(np.floor)

floor_divide = Ufunc(np.floor_divide)

fmax = Ufunc(np.fmax)

fmin = Ufunc(np.fmin)

fmod = Ufunc(np.fmod)

frexp = Ufunc(np.frexp)

gcd = Ufunc(np.gcd)

greater = Ufunc(np.greater)

greater_equal = Ufunc(np.greater_equal)

heaviside = Ufunc(np.heaviside)

hypot = Ufunc(np.hypot)

invert = bitwise_invert = bitwise_not = Ufunc(np.invert)

isfinite = Ufunc(np.isfinite)

isinf = Ufunc(np.isinf)

isnan = Ufunc(np.isnan)

lcm = Ufunc(np.lcm)

ldexp = Ufunc(np.ldexp)

left_shift = bitwise_left_shift = Ufunc(np.left_shift)

less = Ufunc(np.less)

less_equal = Ufunc(np.less_equal)

log = Ufunc(np.log)

log10 = Ufunc(np.log10)

log1p = Ufunc(np.log1p)

log2 = Ufunc(np.log2)

logaddexp = Ufunc(np.logaddexp)

logaddexp2 = Ufunc(np.logaddexp2)

logical_and = Ufunc(np.logical_and)

logical_not = Ufunc(np.logical_not)

logical_or = Ufunc(np.logical_or)

logical_xor = Ufunc(np.logical_xor)

maximum = Ufunc(np.maximum)

minimum = Ufunc(np.minimum)

modf = Ufunc(np.modf)

multiply = Ufunc(np.multiply)

negative = Ufunc(np.negative)

nextafter = Ufunc(np.nextafter)

not_equal = Ufunc(np.not_equal)

positive = Ufunc(np.positive)

power = pow = Ufunc(np.power)

rad2deg = Ufunc(np.rad2deg)

radians = Ufunc(np.radians)

reciprocal = Ufunc(np.reciprocal)

remainder = mod = Ufunc(np.remainder)

right_shift = bitwise_right_shift = Ufunc(np.right_shift)

rint = Ufunc(np.rint)

sign = Ufunc(np.sign)

signbit = Ufunc(np.signbit)

sin = Ufunc(np.sin)

sinh = Ufunc(np.sinh)

spacing = Ufunc(np.spacing)

sqrt = Ufunc(np.sqrt)

square = Ufunc(np.square)

subtract = Ufunc(np.subtract)

tan = Ufunc(np.tan)

tanh = Ufunc(np.tanh)

trunc = Ufunc(np.trunc)
