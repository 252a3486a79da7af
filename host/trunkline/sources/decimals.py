"""Whether decimal numbers keep their value when they are read as floats."""

import json
import math
from contextlib import suppress
from decimal import Decimal


def fits_float(written: str) -> bool:
    number = float(written)
    with suppress(ArithmeticError):
        if math.isfinite(number) and Decimal(repr(number)) == Decimal(written):
            return True
    # Some encoders write a float with 17 digits, as in 0.10000000000000001.
    return f"{number:.17g}" == written


def would_be_rounded(json_text: str) -> bool:
    """Whether decoding would change one of its numbers. False for text that is not JSON."""
    decimals: list[str] = []
    try:
        json.loads(json_text, parse_float=decimals.append)
    except (ValueError, RecursionError):
        return False
    return not all(map(fits_float, decimals))
