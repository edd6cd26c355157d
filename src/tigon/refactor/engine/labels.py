"""The `name` of a layer, a variable or an op. Eager code takes any, and a graph only some."""

import ast
import re

from tigon.refactor.engine.frame import Frame
from tigon.refactor.engine.values import NONE, Const, Value

_VALID = re.compile(r"(?:[A-Za-z0-9.][A-Za-z0-9_.\\/>-]*)?")
_PLACEHOLDER = re.compile(r"%\d*[di]|\{\d*\}")


def is_valid(text: str) -> bool:
    return _VALID.fullmatch(text) is not None


def is_known_valid(frame: Frame, name: Value) -> bool:
    """Whether a graph takes this name, which is given in the call that is being interpreted."""
    if _are_valid(name):
        return True
    keywords = (k.value for k in getattr(frame.node, "keywords", ()) if k.arg == "name")
    spelled = next(keywords, None)
    return spelled is not None and _is_made_of_valid_parts(frame, spelled)


def _are_valid(value: Value) -> bool:
    return all(
        atom is NONE
        or atom.plain == "int"
        or (isinstance(atom, Const) and is_valid(str(atom.value)))
        for atom in value
    )


def _is_made_of_valid_parts(frame: Frame, spelled: ast.expr) -> bool:
    """As in `f"block_{index}"`, `"block_%d" % index` and `prefix + "_conv"`."""
    texts = []
    for node in ast.walk(spelled):
        if isinstance(node, ast.Constant):
            texts.append(_PLACEHOLDER.sub("0", str(node.value)))
        elif isinstance(node, ast.Name) and node.id != "str":
            if node.id not in frame.locals or not _are_valid(frame.locals[node.id]):
                return False
        elif isinstance(node, ast.Attribute) and node.attr != "format":
            return False
    return is_valid("0" + "".join(texts))
