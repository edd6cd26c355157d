"""A chain of lines, each with a word on why it is there."""

import ast
from typing import NamedTuple

from tigon.refactor.engine.record import Call, Context, Via
from tigon.refactor.source.scopes import Module


class EvidenceStep(NamedTuple):
    module: Module
    line: int
    note: str
    blurred: bool = False  # what happens here may belong to another caller


Chain = tuple[EvidenceStep, ...]


def step(context: Context, node: ast.AST, note: str) -> EvidenceStep:
    return EvidenceStep(context.scope.module, getattr(node, "lineno", 1), note, context.blurred)


def call_step(call: Call) -> EvidenceStep:
    if call.callee.scope.step:
        return step(call.caller, call.node, "runs a training step")
    verb = "imports" if call.region.via is Via.IMPORT else "calls"
    return step(call.caller, call.node, f"{verb} `{call.callee.scope.dotted}`")
