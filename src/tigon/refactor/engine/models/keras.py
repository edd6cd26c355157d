"""Keras: how calling a layer reaches `build` and `call`, and `fit` reaches the steps."""

from tigon.refactor.engine import (
    attributes,
    calls,
    classes,
    coercions,
    containers,
    iteration,
    operators,
    rewrites,
    shapes,
    tensors,
)
from tigon.refactor.engine.calls import LibraryCall, model
from tigon.refactor.engine.frame import Frame
from tigon.refactor.engine.heap import Arguments, Bound, Closure, Container, Instance, Wrapper
from tigon.refactor.engine.models.plain import PARTS, adopt, attach_hooks, run_hooks
from tigon.refactor.engine.record import Via
from tigon.refactor.engine.values import (
    BOOL,
    FALSE,
    INT,
    KERAS,
    LOGITS,
    MASKED,
    NEST,
    NONE,
    OPEN,
    SETTING,
    SHAPE_FLAGS,
    SQUASHED,
    TENSOR,
    TRUE,
    UNKNOWN,
    Opaque,
    Tensor,
    Value,
    const,
    join,
    join_all,
    only_constant,
    tensor,
)
from tigon.refactor.knowledge import Effect, Openness, tracing
from tigon.refactor.knowledge.keras import STEPS

_OUTPUTS, _LOSS = "<outputs>", "<loss>"
_DROP_MASK = ("Flatten", "Pooling1D", "LSTM", "GRU", "RNN")
_SQUASHING = ("softmax", "sigmoid")
_CENTRING = ("BatchNormalization", "GroupNormalization", "MultiHeadAttention")
_COMPARED_SPACES = ("keras.losses", "keras.metrics", "keras.regularizers", "keras.optimizers")
_OFF = ((), (NONE,), (FALSE,))


def _layer(request: LibraryCall) -> Instance:
    assert isinstance(request.receiver, Instance)
    return request.receiver


@model("input")
def _input(request: LibraryCall) -> Value:
    frame, arguments = request.frame, request.arguments
    shape, _ = tensors.shape_named(frame, arguments.get(0, "shape"), none=OPEN)
    dtype = tensors.dtype_named(arguments.get(-1, "dtype") or (const("float32"),))
    batch = None if arguments.get(1, "batch_size") else OPEN
    shape = None if shape is None or request.api.effect else (batch, *shape)
    return (tensor("symbolic", dtype, shape, origin=frame.instance("graph")),)


@model("layer")
def _make_layer(request: LibraryCall) -> Value:
    layer = request.frame.instance("layer")
    layer.made_by = request.name
    layer.traits |= request.api.traits
    _configure(request.frame, layer, request.arguments)
    if "weightless" not in layer.traits:
        request.frame.note(Effect.CREATES_VARIABLE, request.last)
    return (layer,)


@model("layer_init")
def _init(request: LibraryCall) -> Value:
    _configure(request.frame, _layer(request), request.arguments)
    return (NONE,)


def _configure(frame: Frame, layer: Instance, arguments: Arguments) -> None:
    keywords = arguments.keywords
    run_later = [value for name, value in keywords.items() if "initializer" not in name]
    _add_parts(frame, layer, join_all([*arguments.positional, *run_later]))
    for trait, names in (
        ("masks", ["mask_zero"]),
        ("modal", ["dropout", "recurrent_dropout"]),
        ("sequences", ["return_sequences"]),
        ("adds_loss", ["activity_regularizer"]),
        ("shaped", ["input_shape", "input_dim"]),
    ):
        if any(keywords.get(name, ()) not in _OFF for name in names):
            layer.traits.add(trait)
    attach_hooks(frame, keywords)
    if _attaches_logits(layer, arguments):
        layer.traits.add("logits")
    initializers = join_all(value for name, value in keywords.items() if "initializer" in name)
    is_own = any(a.is_function or getattr(a, "cls", None) or a is UNKNOWN for a in initializers)
    if is_own or tensors.draws_weights(initializers):
        layer.traits.add("draws")
    if layer.made_by.endswith(".Model"):
        frame.solver.grow(layer.cell(_OUTPUTS), arguments.get(1, "outputs"))


def _attaches_logits(layer: Instance, arguments: Arguments) -> bool:
    """Whether it may end in Keras's own softmax or sigmoid."""
    if layer.made_by.endswith((".Softmax", "_model")) or ".applications." in layer.made_by:
        return True
    position = {"Dense": 1, "Activation": 0}.get(layer.made_by.rpartition(".")[2], -1)
    activation = arguments.get(position, "activation")
    names = (atom for atom in activation if atom.plain == "str" or isinstance(atom, Opaque))
    return any(only_constant((name,), "softmax") in _SQUASHING for name in names)


def _add_parts(frame: Frame, layer: Instance, value: Value) -> None:
    adopt(frame, layer, value)
    for atom in containers.leaves(frame, value):
        if isinstance(atom, Tensor) and atom.kind == "symbolic":
            layer.traits.add("built")
            if atom.origin is not None:  # every layer applied to these inputs
                adopt(frame, layer, frame.peek(atom.origin.cell(PARTS)))
        elif (
            isinstance(atom, Instance)
            and "sequence" in layer.traits
            and ("shaped" in atom.traits or atom.made_by.endswith("InputLayer"))
        ):
            layer.traits.add("built")


@model("layer_add")
def _add(request: LibraryCall) -> Value:
    layer = _layer(request)
    _add_parts(request.frame, layer, request.arguments.get(0, "layer"))
    request.frame.write(layer.cell(PARTS), (), counted=False)
    return (NONE,)


@model("layer_build")
def _build(request: LibraryCall) -> Value:
    if request.frame.context.receiver is not request.receiver:  # not `super().build(...)`
        _layer(request).traits.add("built")
        request.frame.write(_layer(request).cell(attributes.MEMBERS), (), counted=False)
    return (NONE,)


@model("layer_call")
def _call(request: LibraryCall) -> Value:
    """`layer(...)`: `build`, then `call`. On a Keras input it also adds the layer to a model."""
    frame, layer, arguments = request.frame, _layer(request), request.arguments
    inputs = containers.leaves(frame, join_all(arguments.values()))
    graphs = [a.origin for a in inputs if isinstance(a, Tensor) and a.kind == "symbolic"]
    for graph in filter(None, graphs):
        frame.solver.grow(graph.cell(PARTS), (layer,))
    frame.note(Effect.MODEL_WORK)
    coercions.note_unknown(frame, inputs)
    shapes.note_variables(frame, inputs)
    if not layer.traits & {"weightless", "seeded"}:
        frame.note(Effect.USES_WEIGHTS, subject=layer)
        frame.read(layer.cell(attributes.MEMBERS))
        if not any(isinstance(a, Instance) and "built" in a.traits for a in frame.calling):
            frame.note(Effect.BUILDS_LAZILY, subject=layer)
    training = arguments.keywords.get("training", ())
    if layer.cls is None and len(arguments.positional) > 1 and "modal" in layer.traits:
        training = arguments.positional[1]
    if layer.cls is None:
        flags = tuple(a for a in arguments.keywords.get("training", ()) if isinstance(a, Tensor))
        frame.note_if_traced(Effect.NEEDS_VALUE, flags, "by Keras, as `training`")
    if training not in _OFF:
        frame.read(frame.solver.library_state("trainable"))
    via = Via.STAGED if graphs else frame.region.via
    build = classes.own_method(frame, layer, "build")
    with frame.inside(
        training=frame.region.training or training not in _OFF[:2],
        rehearsed=frame.region.rehearsed or bool(graphs) or not build,
        via=via,
    ):
        if build:
            with frame.inside(via=Via.BUILD):
                calls.call_with(frame, build, _input_shape(frame, arguments.get(0, "inputs")))
        forward = classes.method(frame, layer, "call")
        result = calls.call(frame, forward, _call_arguments(frame, forward, arguments, inputs))
    if layer.cls and (
        tensors.flags_of(inputs) & MASKED or classes.defines(layer.cls, "compute_mask")
    ):
        result = shapes.flagged(result, MASKED)
    if not graphs:
        return result
    symbolic = (tensor("symbolic", origin=graphs[0], flags=tensors.flags_of(result) & MASKED),)
    return containers.map_leaves(frame, result, lambda _: symbolic, path=("symbolic",))


def _input_shape(frame: Frame, inputs: Value) -> Value:
    shape = (containers.collection(frame, "shape", (INT,)),)
    return shape if all(isinstance(atom, Tensor) for atom in inputs) else (SETTING,)


def _call_arguments(frame: Frame, forward: Value, given: Arguments, inputs: Value) -> Arguments:
    """Keras turns arrays into tensors, and passes `training` and `mask` only to who takes them."""

    def converted(value: Value) -> Value:
        return join_all(
            (tensor("dense", None, atom.shape, atom.flags & (SHAPE_FLAGS | MASKED)),)
            if isinstance(atom, Tensor) and atom.kind in ("array", "symbolic")
            else (atom,)
            for atom in value
        )

    positional = [converted(value) for value in given.positional]
    keywords = {name: converted(value) for name, value in given.keywords.items()}
    implied = {"training": (BOOL,), "mask": (TENSOR,) if tensors.flags_of(inputs) & MASKED else ()}
    for closure in _closures(frame, forward):
        scope = closure.scope
        by_position = scope.positional[: len(positional) + 1]
        for name, value in implied.items():
            if name in scope.parameters and name not in by_position and value:
                keywords.setdefault(name, join(value, (NONE,)))
    return given.replace(positional, keywords)


def _closures(frame: Frame, value: Value, depth: int = 0) -> list[Closure]:
    found = []
    for atom in value:
        atom = atom.function if isinstance(atom, Bound) else atom
        if isinstance(atom, Closure):
            found.append(atom)
        elif isinstance(atom, Wrapper) and depth < 4:
            found += _closures(frame, frame.peek(atom.rest), depth + 1)
    return found


@model("layer_forward")
def _forward(request: LibraryCall) -> Value:
    """What one of Keras's own layers computes."""
    frame, layer = request.frame, _layer(request)
    inputs = request.arguments.get(0, "inputs")
    frame.read(frame.solver.library_state("layer"))
    if "adapts" in layer.traits or layer.made_by.endswith("_model"):  # a loaded one may hold such
        frame.read(frame.solver.library_state("statistic"))
    frame.note(Effect.READS_SHAPE, subject=layer)
    told = frame.region.training or bool(request.arguments.get(1, "training"))
    if "modal" in layer.traits and not told:
        frame.note(Effect.INHERITS_TRAINING, layer.made_by.rpartition(".")[2])
    training = request.arguments.get(1, "training")
    if "modal" in layer.traits and (training not in _OFF or (told and not training)):
        # A mode that is merely passed along counts only if some caller sets it.
        set_here = any(atom not in (BOOL, NONE, FALSE) for atom in training) or not training
        frame.note(Effect.UPDATES_IN_TRAINING, subject=set_here)
        if not layer.made_by.endswith("BatchNormalization"):
            frame.note(Effect.LAYER_DRAWS, layer.made_by.rpartition(".")[2])
    if "adds_loss" in layer.traits or layer.made_by.endswith("ActivityRegularization"):
        frame.note(Effect.ADDS_LOSS)
    flags = tensors.flags_of(containers.leaves(frame, inputs)) & (SHAPE_FLAGS | MASKED)
    flags |= MASKED if "masks" in layer.traits else 0
    shapes.require(frame, flags, Openness.SIZES)
    several = "several" in layer.traits
    _note_kind(frame, layer)
    squashed = LOGITS if "logits" in layer.traits else 0
    if squashed:
        frame.note(Effect.SQUASHES)
    elif "modal" in layer.traits:  # it may return its input
        squashed = tensors.flags_of(inputs) & (LOGITS | SQUASHED)
    for part in frame.read(layer.cell(PARTS)):
        given = (tensor("nest", flags=flags),)
        if isinstance(part, Instance) and part.role == "layer":
            produced = calls.call(frame, (part,), Arguments([given], fallback=given))
        else:
            produced = calls.call_back(frame, (part,), given)
        flags |= tensors.flags_of(produced) & MASKED
        squashed |= tensors.flags_of(produced) & (LOGITS | SQUASHED)
    if layer.made_by.endswith(_DROP_MASK) and "sequences" not in layer.traits:
        flags &= ~MASKED
    flags |= squashed
    if outputs := frame.peek(layer.cell(_OUTPUTS)):
        return containers.map_leaves(frame, outputs, lambda _: (tensor(flags=flags),))
    return (tensor("nest" if several else "dense", flags=flags),)


def _note_kind(frame: Frame, layer: Instance) -> None:
    frame.note(Effect.MAY_NOT_FIT)
    space, _, name = layer.made_by.rpartition(".")
    if name == "Embedding":
        frame.note(Effect.GATHERS)
    elif name in _CENTRING:
        frame.note(Effect.CENTRES)
    is_compared = space == "keras.layers" and name in tracing.LAYERS
    keeps_mask = name.endswith("Cell") and "modal" in layer.traits  # of its dropout, across calls
    if keeps_mask or not (is_compared or name in tracing.HOLDERS_OF_LAYERS):
        frame.note(Effect.UNTESTED_OP, name or "a layer of unknown kind")


@model("weights")
def _weights(request: LibraryCall) -> Value:
    frame = request.frame
    if "trainable" in request.last:
        frame.read(frame.solver.library_state("trainable"))
    frame.note(Effect.LISTS_WEIGHTS, subject=request.receiver)
    frame.read(_layer(request).cell(attributes.MEMBERS))
    frame.read(_layer(request).cell(PARTS))
    flags = 0 if request.name.startswith("<module>") else KERAS
    variable = tensor("variable", flags=flags, origin=request.receiver)
    return (containers.collection(frame, "list", (variable,)),)


@model("sublayers")
def _sublayers(request: LibraryCall) -> Value:
    frame, layer = request.frame, _layer(request)
    frame.peek(layer.rest)
    frame.read(layer.cell(PARTS))
    frame.read(layer.cell(attributes.MEMBERS))
    held = containers.leaves(frame, join_all(frame.peek(cell) for cell in layer.cells.values()))
    parts = tuple(atom for atom in held if isinstance(atom, Instance) and atom.role == "layer")
    if not parts:
        some = frame.instance("layer")
        some.traits |= {"built", "modal"}
        parts = (some,)
    return (containers.collection(frame, "list", parts),) if request.api.traits else parts


@model("endpoint")
def _endpoint(request: LibraryCall) -> Value:
    graph = request.frame.instance("graph")
    adopt(request.frame, graph, request.subject)
    return (tensor("symbolic", origin=graph),)


@model("layer_setting")
def _setting(request: LibraryCall) -> Value:
    if request.last == "built" and request.frame.context.receiver is not request.receiver:
        request.frame.note(Effect.LISTS_WEIGHTS, subject=request.receiver)
    if request.last in ("built", "input_shape", "output_shape"):
        request.frame.note(Effect.UNTESTED_OP, f".{request.last}")  # the first call changes it
    state = "trainable" if request.last == "trainable" else "layer"
    request.frame.read(request.frame.solver.library_state(state))
    return (SETTING,)


@model("compile")
def _compile(request: LibraryCall) -> Value:
    frame, layer, arguments = request.frame, _layer(request), request.arguments
    if optimizer := tuple(a for a in arguments.get(0, "optimizer") if isinstance(a, Instance)):
        frame.write(layer.cell("optimizer"), optimizer, counted=False)
    given = containers.leaves(frame, join_all(arguments.values()))
    used = (a for a in given if calls.is_followed_callable(a) or getattr(a, "role", "") == "metric")
    frame.solver.grow(layer.cell(_LOSS), tuple(used))
    calls.hand_over(frame, given)
    frame.note(Effect.CROSS_ENTROPY, subject=LOGITS | SQUASHED)  # for all we know
    if arguments.get(-1, "run_eagerly") not in _OFF:
        layer.traits.add("eager")
    frame.note(Effect.EAGER_ONLY, "compile")
    return (NONE,)


@model("fit")
def _fit(request: LibraryCall) -> Value:
    frame, layer = request.frame, _layer(request)
    verb = request.last.partition("_")[0]
    calls.hand_over(frame, (layer,))
    with frame.repeating(via=Via.UNKNOWN if "eager" in layer.traits else Via.STAGED):
        for step in STEPS[verb]:
            calls.call_with(frame, classes.method(frame, layer, step), (NEST,))
    with frame.repeating():
        for atom in containers.leaves(frame, join_all(request.arguments.values())):
            if isinstance(atom, Instance) and atom.role == "callback":
                _run_callback(frame, atom, layer)
            elif isinstance(atom, Instance) and classes.defines(atom.cls, "__getitem__"):
                iteration.elements(frame, (atom,))
    return (operators.new_array(frame, None, None, 0) if verb == "predict" else SETTING,)


def _run_callback(frame: Frame, callback: Instance, layer: Instance) -> None:
    frame.solver.grow(callback.cell("model"), (layer,))
    calls.call_back(frame, frame.peek(callback.cell(PARTS)), (SETTING,))
    for name in classes.defined_names(callback.cls):
        if name.startswith("on_"):
            calls.call_back(frame, classes.own_method(frame, callback, name), (SETTING,))


@model("default_step")
def _default_step(request: LibraryCall) -> Value:
    frame, layer = request.frame, _layer(request)
    training = TRUE if request.last == "train_step" else FALSE
    calls.call(frame, (layer,), Arguments([(NEST,)], {"training": (training,)}))
    if request.last != "predict_step":
        frame.note(Effect.READS_LOSSES)
        for atom in frame.peek(layer.cell(_LOSS)):
            calls.call(frame, (atom,), Arguments([(TENSOR,), (TENSOR,)]))
    return (NEST,)


@model("compute_loss")
def _compute_loss(request: LibraryCall) -> Value:
    frame = request.frame
    frame.note(Effect.MODEL_WORK)
    operands = containers.leaves(frame, join_all(request.arguments.values()))
    rewrites.note_cross_entropy(frame, operands)
    run_hooks(frame, "regularizer")
    for atom in frame.peek(_layer(request).cell(_LOSS)):
        calls.call(frame, (atom,), Arguments([(TENSOR,), (TENSOR,)]))
    return (TENSOR,)


@model("register")
def _register(request: LibraryCall) -> Value:
    return request.arguments.get(0)  # a function has been noted as handed over


@model("unpack_batch")
def _unpack_batch(request: LibraryCall) -> Value:
    """`x`, `(x,)`, `(x, y)` or `(x, y, weights)`, padded with None to three items."""
    frame = request.frame
    parts: list[Value] = [(), (), ()]
    for atom in request.subject:
        items: list[Value] | None = [(atom,)]
        if isinstance(atom, Container) and atom.kind in ("list", "tuple"):
            items = containers.positions(frame, atom)
        elif not isinstance(atom, (Container, Tensor)) or atom.kind == "nest":
            items = None
        if items is None:
            some = iteration.elements(frame, (atom,))
            items = [some, join(some, (NONE,)), join(some, (NONE,))]
        parts = [join(*pair) for pair in zip(parts, items + [(NONE,)] * 3, strict=False)]
    return (containers.sequence(frame, "tuple", parts),)


def _run_parts(frame: Frame, owner: Instance) -> None:
    frame.read(frame.solver.library_state(owner.role or ""))
    calls.call_back(frame, frame.peek(owner.cell(PARTS)), (TENSOR,))


@model("apply")
def _apply(request: LibraryCall) -> Value:
    """A loss, regularizer, schedule or metric at work."""
    frame, owner = request.frame, _layer(request)
    operands = containers.leaves(frame, join_all(request.arguments.values()))
    operators.note_work(frame, operands, 0)
    frame.note(Effect.MODEL_WORK)
    frame.note(Effect.MAY_NOT_FIT)
    coercions.note_unknown(frame, operands)
    if "rossentropy" in owner.made_by or owner.made_by.endswith(".get"):
        rewrites.note_cross_entropy(frame, operands)
    if not owner.made_by.startswith(_COMPARED_SPACES):
        frame.note(Effect.UNTESTED_OP, owner.made_by or "an object of Keras")
    if owner.made_by.endswith(("Score", "AUC")):  # these metrics wait for a shape
        frame.note(Effect.BUILDS_LAZILY, subject=owner)
    if tensors.draws_weights((owner,)):
        frame.note(Effect.DRAWS, owner.made_by)
    _run_parts(frame, owner)
    if owner.role == "function" and (own := classes.own_method(frame, owner, "call")):
        calls.call_back(
            frame, own, (tensor(flags=tensors.flags_of(operands) & (LOGITS | SQUASHED)),)
        )
    return (TENSOR,)


@model("metric_call")
def _call_metric(request: LibraryCall) -> Value:
    frame, metric = request.frame, _layer(request)
    calls.call(frame, classes.method(frame, metric, "update_state"), request.arguments)
    return calls.call_with(frame, classes.method(frame, metric, "result"))


@model("apply_gradients")
def _apply_gradients(request: LibraryCall) -> Value:
    frame, optimizer = request.frame, _layer(request)
    containers.leaves(frame, join_all(request.arguments.values()))
    for effect in (Effect.MODEL_WORK, Effect.UPDATES_VARIABLE, Effect.GRADIENT):
        frame.note(effect)
    frame.note(Effect.BUILDS_LAZILY, subject=optimizer)
    if not optimizer.made_by.endswith(".SGD"):
        frame.note(Effect.NORMALISES, subject=optimizer)
    if optimizer.role == "average":  # its copies start from the values before the first call
        frame.note(Effect.UNTESTED_OP, "ExponentialMovingAverage.apply")
    _run_parts(frame, optimizer)
    run_hooks(frame, "constraint")
    if request.last == "minimize":
        with frame.inside(taped=True):
            calls.call_back(frame, request.arguments.get(0, "loss"), ())
    return (tensor("variable", "int64", (), KERAS),)  # its count of steps
