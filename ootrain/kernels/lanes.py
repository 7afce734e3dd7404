"""Moving values among the 16 lanes of a vector, at once with AVX-512 or by halves with AVX2."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from ootrain.kernels.intrinsics import HAS_AVX512, I1, I8, I16, I32, I64, call, pointer

LANES, _HALF = 16, 8
WIDE, _HALF_WIDE = ir.VectorType(I32, LANES), ir.VectorType(I32, _HALF)
_BYTES = ir.VectorType(I8, 16)
# For each choice among eight lanes, their numbers with the chosen ones first.
_ORDERS = [sorted(range(_HALF), key=lambda lane: ~bits >> lane & 1) for bits in range(2**_HALF)]


def _halves(builder: Any, vector: Any) -> list[Any]:
    ranges = range(_HALF), range(_HALF, LANES)
    return [builder.shuffle_vector(vector, vector, _HALF_WIDE([*lanes])) for lanes in ranges]


def _permute(builder: Any, half: Any, indices: Any) -> Any:
    return call(builder, "llvm.x86.avx2.permd", _HALF_WIDE, half, indices)


def look_up(builder: Any, table: Any, indices: Any) -> Any:
    """The 32-bit lanes of `table` that `indices` name."""
    if HAS_AVX512:
        return call(builder, "llvm.x86.avx512.permvar.si.512", WIDE, table, indices)
    low, high = _halves(builder, table)
    found = (
        builder.select(
            builder.icmp_signed("<", half, _HALF_WIDE([_HALF] * _HALF)),
            _permute(builder, low, half),
            _permute(builder, high, half),
        )
        for half in _halves(builder, indices)
    )
    return builder.shuffle_vector(*found, WIDE([*range(LANES)]))


def _order(builder: Any, bits: Any, parts: int) -> Any:
    """An entry of `_ORDERS` as bytes, for lanes that each move as so many parts."""
    name = f"orders_of_{parts}"
    if name not in builder.module.globals:
        table = [parts * lane + n for order in _ORDERS for lane in order for n in range(parts)]
        cgutils.global_constant(builder, name, cgutils.make_bytearray(bytes(table)))
    kind = ir.VectorType(I8, _HALF * parts)
    orders = builder.bitcast(builder.module.globals[name], kind.as_pointer())
    return builder.load(builder.gep(orders, [bits]), align=1)


def _chosen_first(builder: Any, half: Any, bits: Any) -> Any:
    if half.type == _HALF_WIDE:
        return _permute(builder, half, builder.zext(_order(builder, bits, 1), _HALF_WIDE))
    given = builder.bitcast(half, _BYTES), _order(builder, bits, 2)
    return call(builder, "llvm.x86.ssse3.pshuf.b.128", _BYTES, *given)


def store_chosen(builder: Any, values: Any, bits: Any, address: Any) -> None:
    """Store the 16- or 32-bit lanes whose bits are set, in order. Up to 16 places are written."""
    if HAS_AVX512:
        flags = builder.bitcast(builder.trunc(bits, I16), ir.VectorType(I1, LANES))
        given = builder.zext(values, WIDE), WIDE(None), flags
        kept = call(builder, "llvm.x86.avx512.mask.compress.v16i32", WIDE, *given)
        target = pointer(builder, address, values.type)
        builder.store(builder.trunc(kept, values.type), target, align=2)
        return
    target = pointer(builder, address, values.type.element)
    for number, half in enumerate(_halves(builder, values)):
        of_half = builder.and_(builder.lshr(bits, I64(_HALF * number)), I64(2**_HALF - 1))
        kept = _chosen_first(builder, half, of_half)
        builder.store(kept, builder.bitcast(target, kept.type.as_pointer()), align=2)
        target = builder.gep(target, [builder.ctpop(of_half)])
