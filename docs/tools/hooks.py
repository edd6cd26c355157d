"""What MkDocs needs beyond `docs/`: the README, the changelog, linked files and the docstrings.

Pages link to each other by their paths in the repository, so that they read well as Markdown.
These hooks turn those links into the site's.
"""

import inspect
import posixpath
import re
import runpy
from collections.abc import Iterator
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[2]
LINK = re.compile(r"\]\((?!https?:)([\w./-]+)")
TOP_PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
MODULES = "debug fft formats linalg mcmc nn random refactor special tf verify"


def place_on_site(path: str) -> str:
    """Where a file of the repository goes. One that is no page is shown as source."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return TOP_PAGES.get(path, f"source/{path.removesuffix('.md')}.md")


def targets(path: str) -> Iterator[str]:
    for link in LINK.findall((ROOT / path).read_text(encoding="utf-8")):
        yield posixpath.normpath(posixpath.join(posixpath.dirname(path), link))


def source_page(path: str) -> str:
    text = (ROOT / path).read_text(encoding="utf-8")
    if path.endswith(".md"):
        return text
    return f"# `{path}`\n\n````{'python' if path.endswith('.py') else 'text'}\n{text}````\n"


def docstring_pages() -> dict[str, str]:
    """A page for each public module, from the objects themselves: many docstrings are computed."""
    pages = {name: f"# `{name}`\n" for name in ["tigon", *(f"tigon.{x}" for x in MODULES.split())]}
    for line, value in runpy.run_path(str(ROOT / "tests/public_api.py"))["python_names"]():
        if value is None:
            continue
        name = re.match(r"(?:[\w.]|\[key\]|\(\)(?=\.))+", line)[0]
        module = ".".join(name.split(".")[:2])
        heading = "" if name in pages else f"\n## `{name.removeprefix('tigon.')}`\n"
        signature = "" if line == name else f"\n```python\n{line}\n```\n"
        pages[module if module in pages else "tigon"] += (
            f"{heading}{signature}\n{inspect.getdoc(value)}\n"
        )
    return pages


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = [*TOP_PAGES, *(f"docs/{file.src_uri}" for file in files.documentation_pages())]
    linked = {target for page in pages for target in targets(page)}
    contents = {f"docstrings/{name}.md": text for name, text in docstring_pages().items()}
    for path, place in TOP_PAGES.items():
        contents[place] = (ROOT / path).read_text(encoding="utf-8")
    for path in sorted(linked - set(TOP_PAGES)):
        if not path.startswith("docs/"):
            contents[place_on_site(path)] = source_page(path)
    for place, text in contents.items():
        files.append(File.generated(config, place, content=text))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    place = page.file.src_uri
    if place.startswith(("docstrings/", "source/")):
        return markdown
    folder = "" if place in TOP_PAGES.values() else posixpath.dirname(f"docs/{place}")

    def relink(found: re.Match[str]) -> str:
        target = place_on_site(posixpath.normpath(posixpath.join(folder, found[1])))
        return "](" + posixpath.relpath(target, posixpath.dirname(place) or ".")

    return LINK.sub(relink, markdown)
