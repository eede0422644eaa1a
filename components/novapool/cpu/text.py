"""Bytes to text, as editors and shells on any system save it."""

import codecs

# UTF-32 comes first: its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def decode_text(data: bytes) -> str:
    """Decode UTF-8 or UTF-16, with or without a byte order mark, to text with LF line ends.

    Raises ValueError, with a cause that a person can act on, for anything else.
    """
    encoding = _encoding(data)
    try:
        text = data.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise ValueError(
            f"line {line} is not valid {encoding.upper()} (byte 0x{data[error.start]:02x}); "
            "save the file as UTF-8"
        ) from None
    if "\0" in text:
        raise ValueError("this is binary data, not text")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Mostly-ASCII text in UTF-16 has a zero in every other byte, and UTF-8 has none.
    head = data[:4096]
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if abs(even - odd) * 4 > len(head):
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"
