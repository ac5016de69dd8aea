"""Keeping users' text as text. It imports nothing, so that any error can be shown."""


def printable(text: str) -> str:
    """Escape the characters that a terminal or a file format would act on."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)
