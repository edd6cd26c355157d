"""The code for a group: its matrix products, then one loop for the rest.

If that loop has no reduction, it becomes the epilogue of the last product.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from tigon.backends.native.emit.arrays import (
    Memory,
    NativeArray,
    Registers,
    Size,
    in_registers,
    known_equal,
)
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.strided import Strided, dense, strided
from tigon.backends.native.emit.tiles import broadcast_dims
from tigon.backends.native.lower.fusion.copies import COPIERS, copy
from tigon.backends.native.lower.fusion.groups import Group, overlap_add_p
from tigon.backends.native.lower.fusion.operands import Operands
from tigon.backends.native.lower.fusion.overlap_add import overlap_add
from tigon.backends.native.lower.fusion.products import Product
from tigon.backends.native.lower.fusion.symbolic_shapes import non_unit_axes, squeezed
from tigon.backends.native.lower.kernels.window_updates import open_window, set_window_p
from tigon.backends.native.lower.loops.formula import CONVERT, READ, SCALAR, Formula, Step
from tigon.backends.native.lower.loops.grid import run_loop
from tigon.backends.native.lower.loops.loop_nest import run_on_rows
from tigon.backends.native.lower.matrix.epilogues import Epilogue, PlainOutput
from tigon.backends.native.lower.matrix.products import multiply_matrices
from tigon.backends.native.toolchain.ir_builder import Val
from tigon.backends.native.toolchain.target import CACHE_LINE
from tigon.graph.ir import Node, Value
from tigon.ops.base.conversion import convert_p
from tigon.ops.linalg.products import dot_p
from tigon.ops.math.arithmetic import add
from tigon.ops.math.reductions import Reduction
from tigon.ops.math.transcendental import logaddexp, logistic
from tigon.transforms.simplify.rewrites import uniform


def lower_group(
    frame: Frame, node: Node, inputs: Sequence[NativeArray], dying: Sequence[bool]
) -> list[NativeArray]:
    """It borrows its inputs, but may write its results over those that are `dying`."""
    group: Group = node.attrs["group"]
    operands = Operands(frame, group, inputs, dying)
    if not group.members:
        results = [copy(frame, group.results[0], operands)]
    elif (first := group.members[0]).primitive in COPIERS:
        results = [COPIERS[first.primitive](frame, first, operands)]
    elif first.primitive is overlap_add_p:
        results = [overlap_add(frame, first, operands)]
    else:
        results = _GroupLoop(frame, group, operands).run(group.results)
    return [frame.coerce(x, y.type) for x, y in zip(results, node.outputs, strict=True)]


class _GroupLoop:
    """Translates a group's members to the steps of a `Formula`, and runs that."""

    def __init__(self, frame: Frame, group: Group, operands: Operands) -> None:
        self._frame, self._group, self._operands = frame, group, operands
        self._rank = max(len(group.axes[node.outputs[0]]) for node in group.members)
        for node in group.members:
            if isinstance(node.primitive, Reduction):
                self._rank = len(squeezed(group.shapes[node.inputs[0]]))
        self._space: list[Size] = [1] * self._rank
        self._steps: list[Step] = []
        self._step_numbers: dict[Hashable, int] = {}
        self._reads: list[tuple[Value, Strided]] = []
        self._scalars: list[Val] = []
        self._replacing: dict[Value, Value] = {}
        """For a result that may take over an input's memory, that input."""
        self._stored: dict[Value, Memory] = {}
        self._windows: dict[Value, tuple[Memory, Strided]] = {}
        """For the result of a `set_window`, its array and the part of it that is written."""

    def run(self, results: Sequence[Value]) -> list[Memory]:
        """Emit the group, and give an array for each result."""
        frame, members = self._frame, self._group.members
        dots = [node for node in members if node.primitive is dot_p]
        reduces = any(isinstance(node.primitive, Reduction) for node in members)
        has_epilogue = len(members) > 1 and not reduces
        products = []
        for node in dots:
            frame.location = node.location
            products.append(Product(frame, node, self._operands))
            self._operands.declare(node.outputs[0], products[-1].shape)
            self._space = products[-1].dims[: self._rank]
        fused_product = None
        if products and has_epilogue and products[-1].is_tiled:
            fused_product = products.pop()
            # The epilogue is given each band of the product in the place of this first view.
            value, placeholder = fused_product.result, fused_product.views[0]
            self._step_numbers[value] = self._read(value, placeholder)
        for product in products:
            self._materialise(product, results)
        for node in members:
            frame.location = node.location
            if node.primitive is set_window_p:
                self._step_numbers[node.outputs[0]] = self._update(node)
            elif node.primitive is not dot_p:
                self._step_numbers[node.outputs[0]] = self._member(node)
        computed = [value for value in results if value not in self._stored]
        arrays = dict(self._stored)
        if computed:
            arrays |= self._compute(computed, fused_product)
        for value, array in self._stored.items():
            if value not in results:
                frame.release(array)
        return [arrays[value] for value in results]

    def _materialise(self, product: Product, results: Sequence[Value]) -> None:
        """Compute a product into memory, for the loop to read."""
        value = product.result
        array = self._stored[value] = self._frame.workspace(value.type, self._operands.dims(value))
        dest = self._in_space(value, array)
        product.store(dest)
        self._operands.declare(value, array.dims, None if value in results else array)
        self._step_numbers[value] = self._read(value, dest)

    def _compute(
        self, results: Sequence[Value], fused_product: Product | None
    ) -> dict[Value, Memory]:
        """Find memory for the results, and run the formula: as a loop, or as an epilogue."""
        frame, formula = self._frame, Formula(self._steps, [self._step_numbers[x] for x in results])
        arrays = {
            value: self._windows[value][0]
            if value in self._windows
            else self._destination(value, formula, fused_product)
            for value in results
        }
        reads = [view for _, view in self._reads]
        writes = [
            self._windows[value][1] if value in self._windows else self._in_space(value, array)
            for value, array in arrays.items()
        ]
        fresh = [value for value in results if self._may_bypass_cache(value, formula)]
        if sum((x.type.size or 0) * x.type.dtype.itemsize for x in fresh) >= frame.target.l3_bytes:
            writes = [
                view._replace(bypasses_cache=x in fresh)
                for view, x in zip(writes, arrays, strict=True)
            ]
        if fused_product is None:
            run_loop(
                frame, self._space, self._group.reduced, reads + writes, formula, self._scalars
            )
        elif self._adds_to_total(formula):
            frame.fill(arrays[results[0]], reads[1].data)
            multiply_matrices(
                frame, fused_product.dims, *fused_product.views, PlainOutput(writes[0], adds=True)
            )
        else:
            epilogue = Epilogue(
                run_on_rows, reads[1:] + writes, (formula, self._scalars), formula.cycles
            )
            multiply_matrices(frame, fused_product.dims, *fused_product.views, epilogue)
        return arrays

    def _may_bypass_cache(self, value: Value, formula: Formula) -> bool:
        """Whether a result goes to new memory, in rows of whole cache lines."""
        itemsize, shape = value.type.dtype.itemsize, squeezed(self._group.shapes[value])
        row = shape[-1] if shape else 1
        has_whole_lines = isinstance(row, int) and row * itemsize % CACHE_LINE == 0
        is_aligned = has_whole_lines and itemsize >= formula.widest
        is_new = value not in {*self._replacing, *self._windows} and not in_registers(value.type)
        return is_aligned and is_new and not self._group.reduced

    def _adds_to_total(self, formula: Formula) -> bool:
        """Whether all that it does is to add the product to an array that it may replace."""
        is_sum = [step.op for step in formula.steps] == [READ, READ, add.name]
        return is_sum and list(formula.results) == [2] and bool(self._replacing)

    def _destination(self, value: Value, formula: Formula, fused_product: Product | None) -> Memory:
        """Where to write a result: over an input that is of no more use, or else in new memory."""
        dims, passes = self._operands.dims(value), formula.passes()
        is_last = not formula.uses_reductions() or passes[self._step_numbers[value]] == max(passes)
        if is_last and len(self._group.axes[value]) == self._rank and not in_registers(value.type):
            unavailable = {
                *self._replacing.values(),
                *(fused_product.sources if fused_product else ()),
            }
            for source, _ in self._reads:
                old = self._operands.reusable.get(source)
                if old is None or source in unavailable:
                    continue
                if self._has_layout_of(source, old, value):
                    self._replacing[value] = source
                    return self._frame.reuse(old, dims, value.type.dtype)
        return self._frame.workspace(value.type, dims)

    def _has_layout_of(self, source: Value, old: Memory, value: Value) -> bool:
        """Whether each element of an input is read only where that of a result is written."""
        shapes, type = self._group.shapes, value.type
        is_as_long = squeezed(shapes[source]) == squeezed(shapes[value]) or (
            type.size is not None and source.type.size == type.size
        )
        dest = self._in_space(value, old._replace(dims=tuple(self._operands.dims(value))))
        views = [view for other, view in self._reads if other is source]
        return (
            is_as_long
            and old.dtype.itemsize == type.dtype.itemsize
            and all(view.data.ref == old.data.ref for view in views)
            and all(all(map(known_equal, view.strides, dest.strides)) for view in views)
        )

    def _in_space(self, value: Value, array: Memory) -> Strided:
        """The array that holds a member's result, as seen from the group's index space."""
        own_axes = non_unit_axes(self._group.shapes[value])
        own = dict(zip(self._group.axes[value], own_axes, strict=True))
        return dense(array).along([own.get(axis) for axis in range(self._rank)])

    def _member(self, node: Node) -> int:
        """Add the step for a node, after checking its sizes. Gives the step's number."""
        (result,), shapes = node.outputs, [self._operands.dims(value) for value in node.inputs]
        axes: Sequence[int]
        if isinstance(node.primitive, Reduction):
            whole, dims, axes = node.inputs[0], shapes[0], range(self._rank)
            kept = [dim for axis, dim in enumerate(dims) if axis not in node.attrs["axes"]]
            self._operands.declare(result, kept)
        else:
            whole, axes = result, self._group.axes[result]
            dims = broadcast_dims(self._frame, shapes)
            self._operands.declare(result, dims)
        places = dict(zip(axes, non_unit_axes(self._group.shapes[whole]), strict=True))
        for axis, place in places.items():
            self._space[axis] = dims[place]
        sources = [self._operand(value, whole, places) for value in node.inputs]
        op = CONVERT if node.primitive is convert_p else node.primitive.name
        if node.primitive in (logistic, logaddexp):
            op, sources = f"{op}_from_decay", [*sources, self._decay(node, sources)]
        return self._step(Step(op, tuple(sources), result.type.dtype))

    def _decay(self, node: Node, sources: Sequence[int]) -> int:
        """The step for the exponential in `logistic(x)` or `logaddexp(x, 0)`, which they share."""
        dtype = node.outputs[0].type.dtype
        terms = [n for n, x in zip(sources, node.inputs, strict=True) if uniform(x) != 0] or sources
        x = terms[0] if len(terms) == 1 else self._step(Step("gap", tuple(terms), dtype))
        step = Step("decay", (x,), dtype)
        if step not in self._step_numbers:
            self._step_numbers[step] = self._step(step)
        return self._step_numbers[step]

    def _update(self, node: Node) -> int:
        """Find the window that a `set_window` writes. Gives the step for its new elements."""
        (array, value, *starts), operands = node.inputs, self._operands
        dims, axes = operands.dims(value), non_unit_axes(self._group.shapes[value])
        self._space[:] = [dims[axis] for axis in axes]
        # Reads may still go to the old memory, if this makes a copy: something else holds that.
        memory, view = open_window(
            self._frame, node, operands.arrays[array], dims, [operands.arrays[x] for x in starts]
        )
        self._windows[node.outputs[0]] = memory, strided(self._frame, view).along(axes)
        return self._operand(value, value, dict(enumerate(axes)))

    def _operand(self, value: Value, whole: Value, places: dict[int, int]) -> int:
        """The step for a value that broadcasts to `whole`, which has these axes of the space."""
        frame, root = self._frame, self._operands.root(value)
        if root in self._group.axes:
            return self._step_numbers[root]
        dims, view = self._operands.view_of(value)
        if isinstance(view.array, Registers) and view.array.value.lanes == 1:
            key = view.array.value.ref, value.type.dtype  # LLVM's types have no signedness.
            if key not in self._step_numbers:
                self._scalars.append(view.array.value)
                self._step_numbers[key] = self._step(
                    Step(SCALAR, (len(self._scalars) - 1,), value.type.dtype)
                )
            return self._step_numbers[key]
        own, shape = self._group.shapes[value], self._group.shapes[whole]
        strides: list[Size] = [0] * self._rank
        for axis, place in places.items():
            index = place - len(shape) + len(own)
            if index >= 0 and own[index] != 1:
                dim, stride = dims[index], view.strides[index]
                if isinstance(dim, Val) and own[index] != shape[place]:  # It may turn out to be 1.
                    stride = dim.eq(1).select(frame.code.word(0), stride)
                strides[axis] = stride
        return self._read(root, strided(frame, view)._replace(strides=strides))

    def _read(self, source: Value, view: Strided) -> int:
        key = (source, view.data.ref, *map(str, view.strides))
        if key not in self._step_numbers:
            self._reads.append((source, view))
            self._step_numbers[key] = self._step(Step(READ, (len(self._reads) - 1,), view.dtype))
        return self._step_numbers[key]

    def _step(self, step: Step) -> int:
        self._steps.append(step)
        return len(self._steps) - 1
