"""The limits of `run_code` that the registry does not set."""

MAX_MEMORY_BYTES = 256 << 20
MAX_PRINTED_CHARS = 10_000_000
MAX_VALUE_CHARS, MAX_VALUE_ITEMS = 16 << 20, 200_000
"""For the code's value, and for the arguments of one call, as JSON."""
MAX_EXCHANGED_CHARS = 128 << 20
"""For the arguments and results of all its calls. The host holds them, to be able to go on."""
MAX_CONCURRENT_READS = 16
MAX_PROGRAMS, MAX_PROGRAMS_OF_PERSON = 32, 8
"""How many run at once in one process. Others wait."""
