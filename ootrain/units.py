"""Sizes and durations as people write them."""

import re

_NUMBER = r"\d+\.?\d*|\.\d+"
_SIZE = re.compile(rf"({_NUMBER}) ?(?:([kmgt])(i?))?b?")
_DURATION_PART = re.compile(rf"({_NUMBER}) ?([smhd]|$)")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_size(text: str) -> int:
    """Bytes. `512MB` counts in powers of 1000, and `512MiB` in powers of 1024."""
    match = _SIZE.fullmatch(text.strip().lower())
    if match is None:
        raise ValueError(text)
    power = "kmgt".index(match[2]) + 1 if match[2] else 0
    return round(float(match[1]) * (1024 if match[3] else 1000) ** power)


def parse_duration(text: str) -> float:
    """Seconds, from `45`, `90m` or `1h30m`."""
    text = text.strip().lower()
    if not text or _DURATION_PART.sub("", text).strip():
        raise ValueError(text)
    return sum(float(amount) * _SECONDS[unit] for amount, unit in _DURATION_PART.findall(text))


def format_size(size_bytes: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size_bytes >= scale * 0.9995:
            amount = size_bytes / scale
            return f"{amount:.3g} {unit}" if amount < 999 else f"{amount:,.0f} {unit}"
    return f"{size_bytes:.0f} bytes"


def format_duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
