"""The names in `docs/reference/numpy.md`, made from the table. Run this file to rewrite them."""

from pathlib import Path

from tigon.numpy_names import table

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "numpy.md"
HEADER = "| Family | Module | Names |\n|---|---|---|\n"


def _line(family, library, names):
    return f"| {family} | `{library}` | {', '.join(f'`{name}`' for name in sorted(names))} |\n"


def listing():
    lines = []
    for family, rows in table.FAMILIES.items():
        for library in dict.fromkeys(row.library for row in rows):
            names = [name for row in rows if row.library == library for name, _ in row.pairs()]
            lines.append(_line(family, library, names))
    methods = [*table.METHODS_LIKE_FUNCTIONS, *table.OTHER_METHODS]
    return "".join([HEADER, *lines, _line("Methods", "numpy.ndarray", methods)])


def current_page():
    before, _, rest = PAGE.read_text().partition(HEADER)
    return before + listing() + "\n" + rest.partition("\n\n")[2]


if __name__ == "__main__":
    PAGE.write_text(current_page())
