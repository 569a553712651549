"""Sets of CPUs or NUMA nodes, in the kernel's two notations."""

from itertools import groupby


def parse_list(text):
    numbers = set()
    for span in filter(None, text.split(",")):
        first, _, last = span.partition("-")
        numbers.update(range(int(first), int(last or first) + 1))
    return numbers


def format_list(numbers):
    runs = groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def parse_mask(text):
    """Also takes hwloc's form, in which words start with "0x" and a zero word may be empty."""
    words = [int(word or "0", 16) for word in reversed(text.split(","))]
    return {32 * n + bit for n, word in enumerate(words) for bit in range(32) if word >> bit & 1}


def format_mask(numbers, bits):
    """The first word has only as many digits as `bits` needs."""
    digits = (bits + 3) // 4
    mask = sum(1 << number for number in numbers)
    return mask.to_bytes((digits + 1) // 2, "big").hex(",", 4)[digits % 2 :]
