"""Finding where the records of CSV text end, and checking their shape on the way."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

from ootrain.kernels.intrinsics import splat
from ootrain.kernels.jit import kernel

intrinsic: Any = extending.intrinsic  # its stub takes the typing context for an argument

WORD_BYTES = 64  # the scan reads this far past the end of the text
WELL_FORMED, WRONG_FIELD_COUNT, TEXT_AFTER_QUOTE = 0, 1, 2
_TAB, _LINE_FEED, _RETURN, _SPACE, _QUOTE = 9, 10, 13, 32, 34


@intrinsic
def _where_equal(context: Any, text: Any, position: Any, byte: Any) -> Any:
    """A word with bit i set where `text[position + i] == byte`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), WORD_BYTES)
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())
        wanted = splat(builder, arguments[2], WORD_BYTES)
        equal = builder.icmp_unsigned("==", builder.load(address, align=1), wanted)
        return builder.bitcast(equal, ir.IntType(64))

    return types.int64(text, types.int64, types.uint8), generate


@intrinsic
def _count_bits(context: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


@kernel
def scan_records(
    text: np.ndarray,
    size: int,
    delimiter: int,
    field_count: int,
    keep_empty: bool,
    line: int,
    ends: np.ndarray,
    lines: np.ndarray,
) -> tuple[int, int, int, int, int, int]:
    """Fill in the end and the first line of each whole record in `text[:size]`.

    The text starts at a record, on `line`, and ends with a line break. It is tidied in place for
    the parser: a quote that follows spaces moves to the start of its field, and rows of nothing
    but delimiters and spaces become empty lines, unless `keep_empty`.

    Returns the records found, the rows of delimiters removed, the offset and the line at which
    the scan stopped, the fault found there, and that record's field count.
    """
    count = removed = start = resume = 0
    fields, first_line, quoted = 1, line, False
    for base in range(0, size, WORD_BYTES):
        delimiters = _where_equal(text, base, delimiter)
        events = _where_equal(text, base, _LINE_FEED) | _where_equal(text, base, _RETURN)
        events |= _where_equal(text, base, _QUOTE)
        while events:
            before = (events - 1) & ~events
            events &= events - 1
            at = base + _count_bits(before)
            if at >= size:
                break
            if not quoted:
                fields += _count_bits(delimiters & before)
            delimiters &= ~before
            if at < resume:
                continue
            if text[at] != _QUOTE:
                resume = at + 1
                if text[at] == _RETURN and resume < size and text[resume] == _LINE_FEED:
                    resume += 1
                line += 1
                if quoted:
                    continue
                filled = start
                while text[filled] == delimiter or text[filled] == _SPACE or text[filled] == _TAB:
                    filled += 1
                if filled == at and not (keep_empty and fields == field_count):
                    removed += fields > 1
                    for blank in range(start, at):
                        text[blank] = _LINE_FEED
                elif fields != field_count:
                    return count, removed, start, first_line, WRONG_FIELD_COUNT, fields
                else:
                    ends[count], lines[count] = resume, first_line
                    count += 1
                start, first_line, fields = resume, line, 1
            elif not quoted:
                opening = at
                while opening > start and text[opening - 1] == _SPACE and delimiter != _SPACE:
                    opening -= 1
                if opening == start or text[opening - 1] == delimiter:
                    text[at], text[opening] = _SPACE, _QUOTE
                    quoted = True
            elif text[at + 1] == _QUOTE:
                resume = at + 2
            else:
                quoted = False
                after = at + 1
                while text[after] == _SPACE and delimiter != _SPACE:
                    after += 1
                following = text[after]
                if following != delimiter and following != _LINE_FEED and following != _RETURN:
                    return count, removed, start, first_line, TEXT_AFTER_QUOTE, fields
        if not quoted:
            fields += _count_bits(delimiters)
    return count, removed, start, first_line, WELL_FORMED, fields
