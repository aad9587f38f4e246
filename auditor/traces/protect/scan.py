"""Oblivious primitives: comparisons and dense products in place of indexing.

Which elements each operation here reads and writes depends on the shapes of its arguments alone.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from auditor.traces.protect.sizes import BLOCK_ROWS, digit_base

GROUP = 512
"""Bags handled at once, which bounds the memory of a large batch."""
NOT_SCRIPTABLE = "torch.jit.script cannot compile a protected layer; use torch.jit.trace or torch.export"


def is_traced() -> bool:
    """Tell whether the model is being exported or compiled, so that Python must not branch on a tensor."""
    return bool(torch.jit.is_tracing()) or torch.compiler.is_compiling()  # type: ignore[attr-defined,no-untyped-call]


def in_groups(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """Apply a function to `GROUP` lines of the tensors at a time. A traced graph takes them all at once."""
    if is_traced() or len(tensors[0]) <= GROUP:
        return function(*tensors)
    groups = zip(*(tensor.tensor_split(-(-len(tensor) // GROUP)) for tensor in tensors), strict=True)
    return torch.cat([function(*group) for group in groups])


def scan_sum(table: Tensor, rows: int, ids: Tensor, weights: Tensor) -> Tensor:
    """Return, for each line of `ids`, the weighted sum of those of the table's `rows` rows that it names.

    This is the product of a multi-hot matrix with the whole table. Writing that matrix by scatter would leak
    the ids, and comparing each id with each row costs more than the product. So ids are split into two
    digits, and multi_hot[high, low] = sum over ids of one_hot(high) * one_hot(low) * weight.
    """
    if torch.is_autocast_enabled(table.device.type):  # a lookup keeps the table's precision
        with torch.autocast(table.device.type, enabled=False):
            return scan_sum(table, rows, ids, weights)
    return in_groups(partial(_scan_group, table, rows), ids, weights)


def _scan_group(table: Tensor, rows: int, ids: Tensor, weights: Tensor) -> Tensor:
    base = digit_base(rows)
    digits = partial(torch.arange, device=ids.device)
    low = (ids.unsqueeze(2) % base == digits(base)).to(table.dtype) * weights.unsqueeze(2)
    high_digits = ids.unsqueeze(1) // base
    total = table.new_zeros(())
    for start in range(0, rows, BLOCK_ROWS):
        stop = min(start + BLOCK_ROWS, rows)
        high = high_digits == digits(start // base, -(-stop // base)).unsqueeze(1)
        multi_hot = (high.to(table.dtype) @ low).flatten(1)[:, : stop - start]
        total = total + multi_hot @ table[start:stop]
    return total


def windows(values: Tensor, starts: Tensor, width: int) -> Tensor:
    """Return `values[start : start + width]` for each start, the nth of which is at most n * width.

    The values are cut into chunks of that width. A product with a one-hot matrix picks the two chunks that
    hold a window, and a barrel shifter moves the window to the front. Doubles hold ids exactly up to 2^53.
    """
    if (
        not is_traced() and len(starts) > GROUP
    ):  # the product is quadratic, so first cut out each group's values
        parts = zip(windows(values, starts[::GROUP], GROUP * width), starts.split(GROUP), strict=True)  # type: ignore[no-untyped-call]
        return torch.cat([windows(part, own - own[0], width) for part, own in parts])
    size = (starts.shape[0] + 1) * width
    padded = torch.cat([values.double(), values.new_zeros(size, dtype=torch.float64)])
    chunks = padded.narrow(0, 0, size).reshape(-1, width)
    pairs = torch.cat([chunks[:-1], chunks[1:]], dim=1)
    places = torch.arange(starts.shape[0], device=starts.device)
    found = (starts.unsqueeze(1) // width == places).double() @ pairs
    shifts = starts.unsqueeze(1) % width
    for bit in range((width - 1).bit_length()):
        found = torch.where(shifts // 2**bit % 2 == 1, found.roll(-(2**bit), 1), found)
    return found[:, :width].to(values.dtype)
