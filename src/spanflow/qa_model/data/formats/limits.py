"""The most that a file may hold. Each limit is far above real data, and keeps a damaged file from filling memory."""

MEGABYTE = 10**6

FILE_BYTES = 4000 * MEGABYTE  # once unpacked
WHOLE_FILE_BYTES = 1000 * MEGABYTE  # of a JSON document or a workbook, which cannot be read a row at a time
PACKING_RATIO = 200  # text packs to no less than about a hundredth, even if its rows repeat a passage
PACKING_RATIO_FROM_BYTES = 100 * MEGABYTE  # a smaller file may be packed to any size
ROW_CHARACTERS = 100_000_000  # of a line of JSON Lines, or a row of a CSV file
PASSAGE_CHARACTERS = 10_000_000
QUESTION_CHARACTERS = 100_000
ANSWER_CHARACTERS = 100_000
NESTING = 32  # the levels of lists and objects in which questions are looked for
WORKBOOK_CELLS = 2_000_000  # that are filled, wherever they lie
SHEET_EXTENT = 20_000_000  # cells, counting each row up to its last one that is filled or formatted
COLUMNS = 16_384  # of a CSV file, as in Excel
LEADING_BAD_RECORDS = 10_000  # a file that begins with this many records of no known shape is the wrong file


class LimitError(ValueError):
    """The input is past one of the limits."""


def require_size(unpacked: int, packed: int, most: int = FILE_BYTES) -> None:
    """Raise LimitError if a file of `packed` bytes unpacks to more than the limits allow."""
    if unpacked > most:
        raise LimitError(f"it holds more than the limit of {most // MEGABYTE:,} MB (split it into several files)")
    if unpacked > max(PACKING_RATIO_FROM_BYTES, PACKING_RATIO * packed):
        raise LimitError(f"it unpacks to more than the limit of {PACKING_RATIO} times its own size")


def require_length(text: str, name: str, most: int) -> str:
    """Return the text, or raise LimitError if it is too long. `name` is what the message calls it."""
    if len(text) > most:
        raise LimitError(f"the {name} is longer than the limit of {most:,} characters")
    return text
