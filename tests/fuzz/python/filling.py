"""Fills `$kind` from a table's list for that kind, and `<<a|b>>` with one of `a` and `b`."""

import re
import textwrap

_MAX_DEPTH = 3


class Filler:
    """The table has `simple` and `compound` statements, and a `result`."""

    def __init__(self, holes, rng):
        self._holes, self._rng = holes, rng

    def body(self, head):
        start = self.filled(head)
        return start + self._block(self._rng.randrange(2, 6), 0) + self.filled("\nreturn $result")

    def filled(self, text, depth=0):
        def hole(match):
            if match[1] == "seed":
                return str(self._rng.randrange(100))
            options = self._holes[match[1]]
            plain = [option for option in options if f"${match[1]}" not in option]
            chosen = self._rng.choice(options if depth < _MAX_DEPTH else plain[:8])
            return self.filled(chosen, depth + 1)

        text = re.sub(r"<<(.*?)>>", lambda match: self._rng.choice(match[1].split("|")), text)
        return re.sub(r"\$(?!block)([a-z]+)", hole, text)

    def _block(self, count, depth):
        def inner(_):
            return textwrap.indent(self._block(self._rng.choice([1, 1, 2, 3]), depth + 1), " " * 4)

        odds = (0.4, 0.2, 0)[depth]
        kinds = ["compound" if self._rng.random() < odds else "simple" for _ in range(count)]
        statements = [self.filled(self._rng.choice(self._holes[kind])) for kind in kinds]
        return "\n".join(re.sub(r"\$block", inner, statement) for statement in statements)
