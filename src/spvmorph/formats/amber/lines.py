"""AmberScript's lines and words."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from typing import TypeVar

from spvmorph.errors import MalformedError

Named = TypeVar("Named")

# Of each kind: shaders, buffers, pipelines and so on.
MAX_NAMES = 1024
_WORD = re.compile(r'#.*|"(?:\\.|[^"\\])*"|[-.0-9][^\s#%,]*|\S+')
_NUMBER = re.compile(r"-?0x[0-9a-f]{1,16}|-?[0-9]{1,20}")
_FLOAT = re.compile(r"-?([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|nan|-?inf", re.IGNORECASE)
_END = re.compile(r"\bEND\b")


class Lines:
    """A cursor. A shader's source comes out as the bytes that went in."""

    def __init__(self, data: bytes) -> None:
        self._text, self._at, self._lines_read = data.decode(errors="surrogateescape"), 0, 0
        self._words: deque[str] = deque()
        # That of the line at hand, from 1.
        self.number = 0

    def advance(self) -> bool:
        """Go to the next line that has words. False at the end of the text."""
        self.finish()
        while not self._words and self._at < len(self._text):
            self.number = self._lines_read + 1
            self._read_line()
            while self._words and self._words[-1] == "\\":
                self._words.pop()
                self._read_line()
        return bool(self._words)

    def _read_line(self) -> None:
        end = self._text.find("\n", self._at) + 1 or len(self._text)
        self._words += [word for word in _WORD.findall(self._text, self._at, end) if word[0] != "#"]
        self._at, self._lines_read = end, self._lines_read + 1

    def finish(self) -> None:
        if self._words:
            raise MalformedError(f"unexpected {self._words[0]!r:.40}")

    def skip(self) -> list[str]:
        """The rest of the line."""
        words, self._words = [*self._words], deque()
        return words

    def block(self) -> Iterator[str]:
        """The first word of each line up to an END."""
        start = self.number
        while self.advance():
            if (word := self.word()) == "END":
                return
            yield word
        raise MalformedError(f"the block that starts on line {start} has no END")

    def words_to_end(self) -> list[str]:
        """All the words up to an END, on this line and the next ones."""
        start, words = self.number, list[str]()
        while self._words or self.advance():
            if (word := self._words.popleft()) == "END":
                return words
            words.append(word)
        raise MalformedError(f"the block that starts on line {start} has no END")

    def source(self) -> bytes:
        """The text from the next line up to an END."""
        self.finish()
        if not (end := _END.search(self._text, self._at)):
            raise MalformedError("the source has no END")
        source = self._text[self._at : end.start()]
        self._at, self._lines_read = end.end(), self._lines_read + source.count("\n")
        return source.encode(errors="surrogateescape")

    def peek(self) -> str:
        return self._words[0] if self._words else ""

    def takes(self, word: str) -> bool:
        """Pass over the word, if it is next."""
        return self.peek() == word and bool(self._words.popleft())

    def word(self, what: str = "a name") -> str:
        if not self._words:
            raise MalformedError(f"expected {what} at the end of the line")
        return self._words.popleft()

    def choice(self, *choices: str) -> str:
        what = choices[0] if len(choices) == 1 else f"one of {', '.join(choices)}"
        if (word := self.word(what)) not in choices:
            raise MalformedError(f"expected {what}, not {word!r:.40}")
        return word

    def named(self, known: Mapping[str, Named], what: str) -> Named:
        if (name := self.word(f"the name of a {what}")) not in known:
            raise MalformedError(f"there is no {what} named {name!r:.40}")
        return known[name]

    def new_name(self, known: Collection[str]) -> str:
        if (name := self.word()) in known:
            raise MalformedError(f"the name {name!r:.40} is given twice")
        if len(known) == MAX_NAMES:
            raise MalformedError(f"there are more than the limit of {MAX_NAMES:,} of its kind")
        return name

    def has_number(self) -> bool:
        return bool(_NUMBER.fullmatch(self.peek().lower()) or _FLOAT.fullmatch(self.peek()))

    def value(self) -> float:
        return number_of(self.word("a number"))

    def whole(self, after: str = "") -> int:
        """A whole number of 32 bits with no sign, which may follow a keyword."""
        if after:
            self.choice(after)
        if not isinstance(number := self.value(), int) or not 0 <= number < 1 << 32:
            raise MalformedError(f"expected a whole number from 0, not {number}")
        return number


def number_of(word: str) -> int | float:
    if _NUMBER.fullmatch(word.lower()):
        return int(word, 16 if "x" in word.lower() else 10)
    if _FLOAT.fullmatch(word):
        return float(word)
    raise MalformedError(f"expected a number, not {word!r:.40}")
