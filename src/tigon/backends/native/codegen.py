"""From IR functions to LLVM functions: control flow, calls, and who owns which block.

A value is released after its last use. If that use may update it in place, or passes it on, the
reference is handed over instead, so an array that nobody else holds is never copied:

    y = scatter(x, ...)    ->    retain x; y = scatter(x, ...)    x is needed later, so it is copied
    z = scatter(y, ...)          z = scatter(y, ...)              in place
    w = add(x, z)                w = add(x, z); release x, z
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tigon.backends.native.emit.abi import STACK_BYTES, Context
from tigon.backends.native.emit.arrays import (
    Memory,
    NativeArray,
    from_parts,
    in_registers,
    is_own,
    part_types,
    scalar,
)
from tigon.backends.native.emit.carrying import CarriedArrays, flatten, unflatten
from tigon.backends.native.emit.frame import CompilationUnit, Frame
from tigon.backends.native.finishing import last_risk
from tigon.backends.native.gang_loop import lower_gangs
from tigon.backends.native.gangs import gangs_p
from tigon.backends.native.in_place import READS_IN_MEMORY, updated_output
from tigon.backends.native.indexed_arrays import is_indexed
from tigon.backends.native.lower.fusion.groups import fused_p
from tigon.backends.native.lower.fusion.lowering import lower_group
from tigon.backends.native.lower.host_calls import lower_host_call
from tigon.backends.native.lower.kernels.draws import lower_draw
from tigon.backends.native.lower.kernels.table import CONSUMERS, LOWERINGS
from tigon.backends.native.lower.kernels.unrolled import Unrolled, lower_unrolled
from tigon.backends.native.toolchain.ir_builder import PTR, WORD
from tigon.backends.native.while_loops.lowering import lower_while
from tigon.graph import control
from tigon.graph.ir import Function, Node, Value
from tigon.ops.random.streams import draw_p


def emit_body(
    frame: Frame, function: Function, args: Sequence[NativeArray], owned: Sequence[bool]
) -> list[NativeArray]:
    """Emit a function in line. It takes over the `owned` arguments, and gives owned results.

    An argument that `is_own` is updated where it lies, and no reference to it changes hands.
    """
    nodes = function.nodes
    env = dict(zip(function.params, args, strict=True))
    held = {param for param, flag in zip(function.params, owned, strict=True) if flag}
    held -= {param for param in held if is_own(env[param])}
    last_use: dict[object, Node | None] = {v: node for node in nodes for v in node.inputs}
    last_use.update(dict.fromkeys(function.results))
    for param in function.params:
        if param in held and param not in last_use:
            frame.release(env[param])
    will_finish = frame.will_finish
    for number, node in enumerate(nodes):
        # The risks of a branch are looked at inside it, since the other may have none.
        is_past_risks = will_finish and number + (node.primitive is control.cond_p) > last_risk(
            function
        )
        frame.location, frame.will_finish = node.location, is_past_risks
        inputs = [_operand(frame, node, x, env[x], last_use[x] is node) for x in node.inputs]
        dying = {value: None for value in node.inputs if value in held and last_use[value] is node}
        # The inputs whose reference we can hand over, and those of which the node takes one.
        surrendered = [value in dying and node.inputs.count(value) == 1 for value in node.inputs]
        consumed = _consumed(node, surrendered)
        for value, array, is_surrendered, is_consumed in zip(
            node.inputs, inputs, surrendered, consumed, strict=True
        ):
            if is_consumed and is_surrendered:
                del dying[value]
            elif is_consumed and not is_own(array):
                frame.retain(array)
        if node.primitive is fused_p:
            reusable = [a and not b for a, b in zip(surrendered, consumed, strict=True)]
            outputs: Sequence[NativeArray] = lower_group(frame, node, inputs, reusable)
        else:
            outputs = _emit_node(frame, node, inputs, consumed)
        env.update(zip(node.outputs, outputs, strict=True))
        held.update(output for output in node.outputs if not is_own(env[output]))
        unused = [output for output in node.outputs if output not in last_use]
        for value in [*dying, *unused]:
            frame.release(env[value])
    frame.will_finish = will_finish
    for result in function.results:
        if result not in held and not is_own(env[result]):
            env[result] = frame.coerce(frame.retain(env[result]), result.type)
        held.discard(result)
    return [env[result] for result in function.results]


def _operand(
    frame: Frame, node: Node, value: Value, array: NativeArray, is_last: bool
) -> NativeArray:
    """An own array stays so for its last user, which updates it. A small one may be in memory."""
    if not isinstance(array, Memory) or (array.is_own and is_last):
        return array
    array = array._replace(is_own=False)
    is_misplaced = in_registers(value.type) and node.primitive not in READS_IN_MEMORY
    return frame.coerce(array, value.type) if is_misplaced else array


def _consumed(node: Node, surrendered: Sequence[bool]) -> Sequence[bool]:
    """Which inputs the node takes a reference to."""
    if node.primitive is control.cond_p:
        return surrendered
    if node.primitive is fused_p:
        group = node.attrs["group"]
        return [group.update is not None and x is group.update.inputs[0] for x in group.params]
    count = int(node.primitive in CONSUMERS)
    if node.primitive is control.call_p:
        count = len(node.inputs)
    elif node.primitive is control.while_p:
        count = 1 + len(node.outputs)
    return [position < count for position in range(len(node.inputs))]


def _emit_node(
    frame: Frame, node: Node, inputs: Sequence[NativeArray], consumed: Sequence[bool]
) -> Sequence[NativeArray]:
    """Control flow, a kernel from the table, or else a call to the primitive's NumPy kernel."""
    if node.primitive is control.call_p:
        return _call(frame, node.functions[0], inputs)
    if node.primitive is control.cond_p:
        return _cond(frame, node, inputs, consumed)
    if node.primitive is control.while_p:
        return lower_while(frame, node, inputs, emit_body)
    if node.primitive is gangs_p:
        return lower_gangs(frame, node, inputs, emit_body)
    if node.primitive is draw_p:
        return lower_draw(frame, node, *inputs)
    if isinstance(node.primitive, Unrolled):
        return lower_unrolled(frame, node, *inputs)
    lower = LOWERINGS.get(node.primitive)
    result = NotImplemented if lower is None else lower(frame, node, *inputs)
    if result is NotImplemented:
        return lower_host_call(frame, node, inputs)
    return node.primitive.results(result)


def _cond(
    frame: Frame, node: Node, inputs: Sequence[NativeArray], consumed: Sequence[bool]
) -> list[NativeArray]:
    index, *args = inputs
    own = {updated_output(node, n) or 0: x for n, x in enumerate(inputs) if is_own(x)}
    results = CarriedArrays(frame, [output.type for output in node.outputs], own)

    def run(branch: Function) -> None:
        results.set(emit_body(frame, branch, args, consumed[1:]))

    frame.code.switch(scalar(index), [partial(run, branch) for branch in node.functions])
    return results.get()


def _call(frame: Frame, function: Function, args: Sequence[NativeArray]) -> list[NativeArray]:
    code, name = frame.code, _define(frame.unit, function)
    operands, lent = [frame.context], []
    for arg, type, flag in zip(args, function.param_types, _by_address(function), strict=True):
        operands += [frame.address(arg)] if flag else flatten(frame, [arg], [type])
        lent += [arg] if flag else []
    struct = _result_struct(function)
    returned = code.emit(WORD, f"call {struct} @{name}({', '.join(map(str, operands))})").ref
    for arg in lent:
        frame.release(arg)
    types = [part for type in function.result_types for part in part_types(type)]
    parts = [code.emit(t, f"extractvalue {struct} {returned}, {i}") for i, t in enumerate(types)]
    return unflatten(parts, function.result_types)


def _by_address(function: Function) -> Sequence[bool]:
    if _by_address not in function.derived:
        positions = range(len(function.params))
        function.derived[_by_address] = [is_indexed(function, n) for n in positions]
    flags: Sequence[bool] = function.derived[_by_address]
    return flags


def _result_struct(function: Function) -> str:
    parts = [str(part) for type in function.result_types for part in part_types(type)]
    return f"{{{', '.join(parts)}}}"


def _define(unit: CompilationUnit, function: Function) -> str:
    """Emit a function out of line, once. It owns its arguments, and returns a struct of parts."""
    if function in unit.names:
        return unit.names[function]
    # Numbered, not named: the user's identifiers stay out of the generated code.
    name = unit.names[function] = f"function{len(unit.names)}"
    passed = list(zip(function.param_types, _by_address(function), strict=True))
    params = [PTR, *[part for t, flag in passed for part in ([PTR] if flag else part_types(t))]]
    struct = _result_struct(function)
    with unit.module.function(name, struct, params) as code:
        frame = Frame(unit, code)
        if function.is_recursive():
            limit = Context.STACK_LIMIT.get(frame.context)
            megabytes = STACK_BYTES >> 20
            error = RecursionError(f"recursion in {function.name} filled {megabytes} MB of stack")
            frame.raise_if(code.stack_pointer() < limit, error)
            frame.spend_fuel(len(function.nodes) + 1)
        parts = iter(code.parameters[1:])
        args = [
            frame.borrowed(t.static_shape, t.dtype, next(parts)) if flag else from_parts(t, parts)
            for t, flag in passed
        ]
        results = emit_body(frame, function, args, [True] * len(args))
        packed = "zeroinitializer"
        for position, part in enumerate(flatten(frame, results, function.result_types)):
            packed = code.emit(WORD, f"insertvalue {struct} {packed}, {part}, {position}").ref
        code.leave(f"ret {struct} {packed}")
    return name
