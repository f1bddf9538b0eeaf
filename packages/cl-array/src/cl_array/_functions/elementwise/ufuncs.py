"""The ufuncs, under the names of NumPy and of the Array API standard."""

from cl_array._functions.elementwise.ufunc import Ufunc

absolute = abs = Ufunc("absolute")

add = Ufunc("add")

arccos = acos = Ufunc("arccos")

arccosh = acosh = Ufunc("arccosh")

arcsin = asin = Ufunc("arcsin")

arcsinh = asinh = Ufunc("arcsinh")

arctan = atan = Ufunc("arctan")

arctan2 = atan2 = Ufunc("arctan2")

arctanh = atanh = Ufunc("arctanh")

bitwise_and = Ufunc("bitwise_and")

bitwise_count = Ufunc("bitwise_count")

bitwise_or = Ufunc("bitwise_or")

bitwise_xor = Ufunc("bitwise_xor")

cbrt = Ufunc("cbrt")

ceil = Ufunc("ceil")

conjugate = conj = Ufunc("conjugate")

copysign = Ufunc("copysign")

cos = Ufunc("cos")

cosh = Ufunc("cosh")

deg2rad = Ufunc("deg2rad")

degrees = Ufunc("degrees")

divide = true_divide = Ufunc("divide")

divmod = Ufunc("divmod")

equal = Ufunc("equal")

exp = Ufunc("exp")

exp2 = Ufunc("exp2")

expm1 = Ufunc("expm1")

fabs = Ufunc("fabs")

float_power = Ufunc("float_power")

floor = Ufunc("floor")

floor_divide = Ufunc("floor_divide")

fmax = Ufunc("fmax")

fmin = Ufunc("fmin")

fmod = Ufunc("fmod")

frexp = Ufunc("frexp")

gcd = Ufunc("gcd")

greater = Ufunc("greater")

greater_equal = Ufunc("greater_equal")

heaviside = Ufunc("heaviside")

hypot = Ufunc("hypot")

invert = bitwise_invert = bitwise_not = Ufunc("invert")

isfinite = Ufunc("isfinite")

isinf = Ufunc("isinf")

isnan = Ufunc("isnan")

lcm = Ufunc("lcm")

ldexp = Ufunc("ldexp")

left_shift = bitwise_left_shift = Ufunc("left_shift")

less = Ufunc("less")

less_equal = Ufunc("less_equal")

log = Ufunc("log")

log10 = Ufunc("log10")

log1p = Ufunc("log1p")

log2 = Ufunc("log2")

logaddexp = Ufunc("logaddexp")

logaddexp2 = Ufunc("logaddexp2")

logical_and = Ufunc("logical_and")

logical_not = Ufunc("logical_not")

logical_or = Ufunc("logical_or")

logical_xor = Ufunc("logical_xor")

maximum = Ufunc("maximum")

minimum = Ufunc("minimum")

modf = Ufunc("modf")

multiply = Ufunc("multiply")

negative = Ufunc("negative")

nextafter = Ufunc("nextafter")

not_equal = Ufunc("not_equal")

positive = Ufunc("positive")

power = pow = Ufunc("power")

rad2deg = Ufunc("rad2deg")

radians = Ufunc("radians")

reciprocal = Ufunc("reciprocal")

remainder = mod = Ufunc("remainder")

right_shift = bitwise_right_shift = Ufunc("right_shift")

rint = Ufunc("rint")

sign = Ufunc("sign")

signbit = Ufunc("signbit")

sin = Ufunc("sin")

sinh = Ufunc("sinh")

spacing = Ufunc("spacing")

sqrt = Ufunc("sqrt")

square = Ufunc("square")

subtract = Ufunc("subtract")

tan = Ufunc("tan")

tanh = Ufunc("tanh")

trunc = Ufunc("trunc")
