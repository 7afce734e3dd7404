"""Machine operations that numba has no words for, in LLVM IR that suits any processor.

Addresses are plain 64-bit integers. Nothing here is bounds-checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from ootrain.kernels.jit import helper

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
# Of the processor being compiled for. Every one that has these has a fast bit deposit too.
HAS_AVX512 = {"+avx512f", "+avx512bw", "+avx512vl", "+bmi2"} <= set(_FEATURES)
HAS_AVX2 = "+avx2" in _FEATURES

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))


def pointer(builder: Any, address: Any, element: Any) -> Any:
    return builder.inttoptr(address, element.as_pointer())


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call an LLVM intrinsic, or a function of the C library, by name."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def splat(builder: Any, value: Any, lanes: int) -> Any:
    """A vector with the value in every lane."""
    blank = ir.VectorType(value.type, lanes)(None)
    first = builder.insert_element(blank, value, I32(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(I32, lanes)(None))


def _unsigned_load(element: Any) -> Any:
    @intrinsic
    def load(_context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value = builder.load(pointer(builder, arguments[0], element), align=1)
            return builder.zext(value, I64)

        return types.int64(types.int64), generate

    return load


load8, load16, load32 = map(_unsigned_load, (I8, I16, I32))


def _truncating_store(element: Any) -> Any:
    @intrinsic
    def store(_context: Any, address: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            target = pointer(builder, arguments[0], element)
            builder.store(builder.trunc(arguments[1], element), target, align=1)

        return types.void(types.int64, types.int64), generate

    return store


store8, store16, store32 = map(_truncating_store, (I8, I16, I32))


@intrinsic
def add64(_context: Any, address: Any, index: Any, value: Any) -> Any:
    """Add to entry `index` of the int64 table at `address`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target = builder.gep(pointer(builder, arguments[0], I64), [arguments[1]])
        builder.store(builder.add(builder.load(target), arguments[2]), target)

    return types.void(types.int64, types.int64, types.int64), generate


@intrinsic
def address_of(_context: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return builder.ptrtoint(data, I64)

    return types.int64(array), generate


def _prefetcher(locality: int) -> Any:
    @intrinsic
    def fetch(_context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            target = pointer(builder, arguments[0], I8)
            call(builder, "llvm.prefetch.p0", ir.VoidType(), target, I32(0), I32(locality), I32(1))

        return types.void(types.int64), generate

    return fetch


# Into the first-level cache, and into the second.
prefetch, prefetch_far = _prefetcher(3), _prefetcher(2)


@intrinsic
def lowest_bit(_context: Any, value: Any) -> Any:
    """The position of the lowest set bit of a value that is not zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], I1(1))

    return types.int64(types.int64), generate


@intrinsic
def differing_bytes(_context: Any, first: Any, second: Any) -> Any:
    """A bit for each of the 64 bytes in which two addresses differ."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        line = ir.VectorType(I8, 64)
        one, other = (builder.load(pointer(builder, at, line), align=1) for at in arguments)
        return builder.bitcast(builder.icmp_unsigned("!=", one, other), I64)

    return types.int64(types.int64, types.int64), generate


@intrinsic
def use_wide_vectors(_context: Any) -> Any:
    """Let the calling function's loops use 512-bit vectors, which LLVM avoids on Intel."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        # llvmlite's own `add` admits only the attributes that it lists.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')

    return types.void(), generate


@intrinsic
def float_bits(_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], I64)

    return types.int64(types.float64), generate


@intrinsic
def bits_float(_context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.DoubleType())

    return types.float64(types.int64), generate


@intrinsic
def mix32(_context: Any, value: Any) -> Any:
    """A hash of the low 32 bits. Numba would widen this arithmetic, which vectorises badly."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = context.cast(builder, arguments[0], value, types.uint32)
        for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35):
            bits = builder.mul(builder.xor(bits, builder.lshr(bits, I32(shift))), I32(factor))
        return builder.xor(bits, builder.lshr(bits, I32(16)))

    return types.uint32(value), generate


# The maths library's functions vary between machines and do not vectorise. These do neither.
_LN2 = 0.6931471805599453
_ROUNDER = 1.5 * 2.0**52  # adding it leaves a whole number in the low bits


@helper
def exp(x: float) -> float:
    """e to the x, within 1e-11 relative, for x clamped to ±700."""
    x = min(max(x, -700.0), 700.0)
    rounded = x * (1 / _LN2) + _ROUNDER
    r = x - (rounded - _ROUNDER) * _LN2
    square = r * r
    low = (1 + r) + square * (1 / 2 + r * (1 / 6))
    middle = (1 / 24 + r * (1 / 120)) + square * (1 / 720 + r * (1 / 5040))
    high = 1 / 40320 + r * (1 / 362880)
    fourth = square * square
    series = low + fourth * (middle + fourth * high)
    return series * bits_float((float_bits(rounded) + 1023) << 52)


@helper
def _log_ratio(s: float) -> float:
    """log((1 + s) / (1 - s)) for |s| up to 0.172."""
    z = s * s
    square = z * z
    low = (1 + z * (1 / 3)) + square * (1 / 5 + z * (1 / 7))
    high = (1 / 9 + z * (1 / 11)) + square * (1 / 13)
    return 2 * s * (low + square * square * high)


@helper
def log(x: float) -> float:
    """The logarithm of a positive, normal number, within 1e-11 relative."""
    exponent = (float_bits(x) - float_bits(0.5**0.5)) >> 52
    mantissa = bits_float(float_bits(x) - (exponent << 52))
    whole = bits_float(float_bits(_ROUNDER) + exponent) - _ROUNDER
    return whole * _LN2 + _log_ratio((mantissa - 1) / (mantissa + 1))


@helper
def log1p(x: float) -> float:
    """log(1 + x) for x from 0 to 1, within 1e-11 relative."""
    large = x > 2**0.5 - 1
    s = (x - 1 if large else x) / (x + 3 if large else x + 2)
    return (_LN2 if large else 0.0) + _log_ratio(s)
