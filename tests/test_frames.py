"""No result depends on who calls: the call stack is read only to word an error or name a line."""

import ast
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src"
# The probe watches other programs: it is a profiler, and stands in for `compile`.
PROBE = SOURCE / "tigon" / "verify" / "probe"
FOR_MESSAGES = {"user_location", "caller_location", "_is_users_string", "_stack_depth"}
# `float` of a watched tensor raises unless its expression only prints or compares the number.
FOR_FLOAT = {"_converting", "convert"}
# A container is known across the traces of one call by the lines that led to its making.
FOR_TAGS = {"tag_here"}
# A tape raises if it waits for a job in another thread that has taken a watched value.
FOR_THREADS = {"current_job", "arguments_from_elsewhere", "_stack"}


def test_only_these_functions_read_the_call_stack():
    readers = {
        function.name
        for path in SOURCE.rglob("*.py")
        if PROBE not in path.parents and "frame" in (text := path.read_text())
        for function in ast.walk(ast.parse(text))
        if isinstance(function, ast.FunctionDef)
        for node in ast.walk(function)
        if isinstance(node, ast.Attribute) and node.attr in ("_getframe", "currentframe", "f_back")
    }
    assert readers == FOR_MESSAGES | FOR_FLOAT | FOR_TAGS | FOR_THREADS
