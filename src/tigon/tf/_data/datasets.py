"""`tf.data.Dataset`. A pipeline runs in the thread that iterates over it."""

from __future__ import annotations

import bisect
import builtins
import functools
import itertools
import operator
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from collections.abc import Iterator as Items
from typing import Any, NamedTuple

import numpy as np

import tigon as tg
from tigon.core import tree
from tigon.core.dtypes import Array
from tigon.core.tensor import Tensor, wrap
from tigon.core.typing import ArrayLike, DTypeLike, SizeLike
from tigon.ops.random.prng import generator, next_key
from tigon.tf._data import elements
from tigon.tf._data.elements import call_with, map_specs, normalised
from tigon.tf._data.freezing import frozen
from tigon.tf._data.iterators import Iterator, NumPyIterator
from tigon.tf._data.mapping import Mapper
from tigon.tf._ops.functions import TensorSpec
from tigon.tf._ops.runtime import require_eager
from tigon.tf.errors import InvalidArgumentError

AUTOTUNE = -1
INFINITE_CARDINALITY = -1
UNKNOWN_CARDINALITY = -2


class _Table(NamedTuple):
    """Arrays whose rows are the elements. Until they are mapped, only row numbers move about."""

    columns: Sequence[Array]
    structure: tree.Structure

    def rows(self, numbers: Any) -> Any:
        return self.structure.build([wrap(column[numbers]) for column in self.columns])


def _positive(value: Any, name: str) -> int:
    if (number := operator.index(value)) < 1:
        raise InvalidArgumentError(f"`{name}` must be positive, got {number}")
    return number


def _chunks(items: Items[Any], size: int, drop_remainder: bool) -> Items[list[Any]]:
    while len(chunk := list(itertools.islice(items, size))) >= (size if drop_remainder else 1):
        yield chunk


def _generators(seed: int | None, do_differ: bool) -> Callable[[], np.random.Generator]:
    """Gives the random numbers of each pass."""
    require_eager("makes a Dataset")
    key = int(next_key() if seed is None else tg.random.key(operator.index(seed)))
    passes = itertools.count(step=do_differ)
    return lambda: np.random.default_rng([key, next(passes)])


def _common_spec(datasets: Iterable[Dataset]) -> Any:
    return elements.spec_of([x for dataset in datasets for x in elements.examples(dataset._spec())])


class Dataset:
    """A sequence of elements: tensors, or tuples and dicts of them. Make one with a static method.

    Arguments that only tune speed, such as `num_parallel_calls`, are accepted and change nothing.
    """

    def __init__(
        self,
        items: Callable[[], Items[Any]],
        count: int,
        spec: Callable[[], Any],
        table: _Table | None = None,
    ) -> None:
        require_eager("makes a Dataset")
        self._items, self._count, self._spec, self._table = items, count, spec, table

    def _elements(self) -> Items[Any]:
        items = self._items()
        return items if self._table is None else builtins.map(self._table.rows, items)

    def _rearranged(self, items: Callable[[], Items[Any]], count: int) -> Dataset:
        return Dataset(items, count, self._spec, self._table)

    def _counted(self, count: Callable[[int], int]) -> int:
        return self._count if self._count < 0 else count(self._count)

    def __iter__(self) -> Iterator:
        return Iterator(self._elements, lambda: self.element_spec)

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if self._count < 0:
            is_endless = self._count == INFINITE_CARDINALITY
            raise TypeError(f"the dataset's length is {'infinite' if is_endless else 'unknown'}")
        return self._count

    def __repr__(self) -> str:
        return f"<Dataset element_spec={self.element_spec}>"

    @functools.cached_property
    def element_spec(self) -> Any:
        """A TensorSpec for each tensor of an element. A `map` is run on zeros to learn its own."""
        state = generator.value()
        try:
            return self._spec()
        finally:
            generator.assign(state)

    def cardinality(self) -> Tensor:
        """The number of elements, or INFINITE_CARDINALITY or UNKNOWN_CARDINALITY."""
        return tg.asarray(self._count, tg.int64)

    def as_numpy_iterator(self) -> Iterator:
        """An iterator whose elements hold NumPy arrays."""
        return NumPyIterator(self._elements, lambda: self.element_spec)

    @staticmethod
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        """The rows of these tensors."""
        require_eager("makes a Dataset")
        leaves, structure = tree.flatten(normalised(tensors))
        lengths = {x._shape[0] if x.ndim else None for x in leaves}
        if len(lengths) != 1 or None in lengths:
            kinds = ", ".join(str(x.type) for x in leaves)
            raise ValueError(f"from_tensor_slices: expected tensors of one length, got {kinds}")
        count, table = leaves[0]._shape[0], _Table([x._numpy() for x in leaves], structure)
        specs = structure.build(TensorSpec(x._shape[1:], x.dtype) for x in leaves)
        return Dataset(lambda: iter(builtins.range(count)), count, lambda: specs, table)

    @staticmethod
    def from_tensors(tensors: Any, name: str | None = None) -> Dataset:
        """This one element."""
        element = normalised(tensors)
        return Dataset(lambda: iter([element]), 1, lambda: elements.spec_of([element]))

    @staticmethod
    def range(
        *args: SizeLike, output_type: DTypeLike = tg.int64, name: str | None = None
    ) -> Dataset:
        """The numbers of Python's `range`."""
        numbers = builtins.range(*args)
        return Dataset(
            lambda: (wrap(np.array(number, output_type)) for number in numbers),
            len(numbers),
            lambda: TensorSpec((), output_type),
        )

    @staticmethod
    def counter(
        start: SizeLike = 0,
        step: SizeLike = 1,
        dtype: DTypeLike = tg.int64,
        name: str | None = None,
    ) -> Dataset:
        """Numbers without end."""
        first, gap = operator.index(start), operator.index(step)
        return Dataset(
            lambda: (wrap(np.array(number, dtype)) for number in itertools.count(first, gap)),
            INFINITE_CARDINALITY,
            lambda: TensorSpec((), dtype),
        )

    @staticmethod
    def sample_from_datasets(
        datasets: Sequence[Dataset],
        weights: ArrayLike | None = None,
        seed: int | None = None,
        stop_on_empty_dataset: bool = False,
        rerandomize_each_iteration: bool | None = None,
    ) -> Dataset:
        """Elements from datasets that are chosen at random, in proportion to `weights`."""
        odds = np.ones(len(datasets)) if weights is None else np.array(weights, float)
        if odds.shape != (len(datasets),) or not odds.any() or not (odds >= 0).all():
            raise ValueError(f"sample_from_datasets: expected a weight for each, got {weights}")
        fresh = _generators(seed, bool(rerandomize_each_iteration))

        def items() -> Items[Any]:
            sources, left, random = [d._elements() for d in datasets], odds.copy(), fresh()
            while left.any():
                number = random.choice(len(left), p=left / left.sum())
                if not (found := list(itertools.islice(sources[number], 1))):
                    left[slice(None) if stop_on_empty_dataset else number] = 0
                yield from found

        return Dataset(items, UNKNOWN_CARDINALITY, lambda: _common_spec(datasets))

    @staticmethod
    def from_generator(
        generator: Callable[..., Iterable[Any]],
        output_types: Any = None,
        output_shapes: Any = None,
        args: Any = None,
        output_signature: Any = None,
        name: str | None = None,
    ) -> Dataset:
        """What `generator(*args)` yields on each pass, as tensors of the given types."""
        if not callable(generator):
            raise TypeError("from_generator: `generator` must be a function that makes one")
        specs = elements.signature(output_signature, output_types, output_shapes)
        arrays = [normalised(arg)._numpy()[()] for arg in args or ()]
        convert = elements.converter(specs)
        return Dataset(
            lambda: builtins.map(convert, generator(*arrays)), UNKNOWN_CARDINALITY, lambda: specs
        )

    @staticmethod
    def zip(*args: Any, datasets: Any = None, name: str | None = None) -> Dataset:
        """Elements made of one from each dataset, nested as the datasets are."""
        given = datasets if datasets is not None else args[0] if len(args) == 1 else args
        parts, structure = tree.flatten(given)
        if isinstance(given, list) or not all(isinstance(part, Dataset) for part in parts):
            raise TypeError(f"zip: expected a tuple or a dict of datasets, got {given!r:.60}")
        finite = [part._count for part in parts if part._count != INFINITE_CARDINALITY]

        def items() -> Items[Any]:
            rows = builtins.zip(*[part._elements() for part in parts], strict=False)
            return builtins.map(structure.build, rows)

        count = min(finite, default=INFINITE_CARDINALITY)
        return Dataset(items, count, lambda: structure.build(part._spec() for part in parts))

    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: SizeLike | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """`map_func` on each element. A tuple is passed as several arguments."""
        function = frozen(map_func)
        mapper = Mapper(function)

        def mapped(element: Any) -> Any:
            return normalised(mapper(element), Dataset)

        def spec() -> Any:
            results = [call_with(function, x) for x in elements.examples(self._spec())]
            return elements.spec_of([normalised(result, Dataset) for result in results])

        return Dataset(lambda: builtins.map(mapped, self._elements()), self._count, spec)

    def _selected(self, select: Callable[..., Items[Any]], predicate: Any) -> Dataset:
        holds = functools.partial(call_with, frozen(predicate))
        return Dataset(lambda: select(holds, self._elements()), UNKNOWN_CARDINALITY, self._spec)

    def filter(self, predicate: Callable[..., Any], name: str | None = None) -> Dataset:
        """The elements for which the predicate holds."""
        return self._selected(builtins.filter, predicate)

    def take_while(self, predicate: Callable[..., Any], name: str | None = None) -> Dataset:
        """The elements before the first for which the predicate fails."""
        return self._selected(itertools.takewhile, predicate)

    def _batched(
        self, size: Any, drop: Any, combine: Callable[[list[Any]], Any], spec: Callable[[], Any]
    ) -> Dataset:
        size, drop = _positive(size, "batch_size"), bool(drop)

        def batched(one: TensorSpec) -> TensorSpec:
            shape = None if one.shape is None else [size if drop else None, *one.shape]
            return TensorSpec(shape, one.dtype)

        return Dataset(
            lambda: builtins.map(combine, _chunks(self._items(), size, drop)),
            self._counted(lambda count: count // size if drop else -(-count // size)),
            lambda: map_specs(batched, spec()),
        )

    def batch(
        self,
        batch_size: SizeLike,
        drop_remainder: bool = False,
        num_parallel_calls: SizeLike | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """So many elements at a time, stacked."""
        table = self._table
        combine = elements.stacked if table is None else lambda rows: table.rows(np.array(rows))
        batches = self._batched(batch_size, drop_remainder, combine, self._spec)
        vars(batches)["_batch_size"] = batch_size  # Keras's `split_dataset` looks for it.
        return batches

    def padded_batch(
        self,
        batch_size: SizeLike,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """`batch`, with each tensor padded at its ends to a given shape or to the largest."""
        plain = Dataset(self._elements, self._count, self._spec)
        return plain._batched(
            batch_size,
            drop_remainder,
            lambda rows: elements.padded(rows, padded_shapes, padding_values),
            lambda: elements.reshaped(self._spec(), padded_shapes),
        )

    def bucket_by_sequence_length(
        self,
        element_length_func: Callable[..., Any],
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        padded_shapes: Any = None,
        padding_values: Any = None,
        *,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """`padded_batch`, of elements whose lengths lie between the same two boundaries."""
        if len(bucket_batch_sizes) != len(bucket_boundaries) + 1:
            raise ValueError("there must be one more of `bucket_batch_sizes` than of boundaries")
        length = functools.partial(call_with, frozen(element_length_func))

        def batches() -> Items[list[Any]]:
            buckets: dict[int, list[Any]] = {}
            for element in self._elements():
                number = bisect.bisect_right(bucket_boundaries, int(length(element)))
                buckets.setdefault(number, []).append(element)
                if len(buckets[number]) == bucket_batch_sizes[number]:
                    yield buckets.pop(number)
            yield from () if drop_remainder else builtins.map(buckets.pop, sorted(buckets))

        return Dataset(
            lambda: (elements.padded(rows, padded_shapes, padding_values) for rows in batches()),
            UNKNOWN_CARDINALITY,
            self.padded_batch(1, padded_shapes)._spec,
        )

    def unbatch(self, name: str | None = None) -> Dataset:
        """The rows of each element."""
        rows = self.flat_map(lambda *x: Dataset.from_tensor_slices(x[0] if len(x) == 1 else x))
        return Dataset(
            rows._elements,
            UNKNOWN_CARDINALITY,
            lambda: map_specs(lambda x: TensorSpec(x.shape and x.shape[1:], x.dtype), self._spec()),
        )

    def shuffle(
        self,
        buffer_size: SizeLike,
        seed: int | None = None,
        reshuffle_each_iteration: bool | None = True,
        name: str | None = None,
    ) -> Dataset:
        """Draw each element at random from a buffer of the next so many."""
        is_whole = operator.index(buffer_size) == UNKNOWN_CARDINALITY
        size = None if is_whole else _positive(buffer_size, "buffer_size")
        fresh = _generators(seed, reshuffle_each_iteration is not False)

        def shuffled(random: np.random.Generator) -> Items[Any]:
            source = self._items()
            buffer = list(itertools.islice(source, size))
            places = itertools.chain.from_iterable(
                random.integers(len(buffer), size=256).tolist() for _ in itertools.count()
            )
            for item, place in builtins.zip(source, places, strict=False):
                yield buffer[place]
                buffer[place] = item
            yield from builtins.map(buffer.__getitem__, random.permutation(len(buffer)).tolist())

        return self._rearranged(lambda: shuffled(fresh()), self._count)

    def repeat(self, count: SizeLike | None = None, name: str | None = None) -> Dataset:
        """So many passes, or by default passes without end."""
        times = -1 if count is None else operator.index(count)

        def items() -> Items[Any]:
            for _ in itertools.count() if times < 0 else builtins.range(times):
                source = self._items()
                if not (first := list(itertools.islice(source, 1))):
                    return
                yield from itertools.chain(first, source)

        total = INFINITE_CARDINALITY if times < 0 else self._counted(lambda n: n * times)
        return self._rearranged(items, total if times and self._count else 0)

    def take(self, count: SizeLike, name: str | None = None) -> Dataset:
        """At most the first so many elements. -1 takes all."""
        if (limit := operator.index(count)) < 0:
            return self
        is_endless = self._count == INFINITE_CARDINALITY
        total = limit if is_endless else self._counted(lambda n: min(n, limit))
        return self._rearranged(lambda: itertools.islice(self._items(), limit), total)

    def skip(self, count: SizeLike, name: str | None = None) -> Dataset:
        """All but the first so many elements. -1 skips all."""
        if (start := operator.index(count)) < 0:
            return self.take(0)
        total = self._counted(lambda n: max(n - start, 0))
        return self._rearranged(lambda: itertools.islice(self._items(), start, None), total)

    def shard(self, num_shards: SizeLike, index: SizeLike, name: str | None = None) -> Dataset:
        """Every `num_shards`th element, from `index` on."""
        step, start = _positive(num_shards, "num_shards"), operator.index(index)
        if not 0 <= start < step:
            raise InvalidArgumentError(f"shard: `index` must be below {step}, got {start}")
        total = self._counted(lambda n: len(builtins.range(start, n, step)))
        return self._rearranged(lambda: itertools.islice(self._items(), start, None, step), total)

    def enumerate(self, start: SizeLike = 0, name: str | None = None) -> Dataset:
        """Pairs of a count and an element."""
        return Dataset.zip(Dataset.counter(start), self)

    def concatenate(self, dataset: Dataset, name: str | None = None) -> Dataset:
        """These elements, then those."""
        counts = self._count, dataset._count
        return Dataset(
            lambda: (element for part in (self, dataset) for element in part._elements()),
            sum(counts) if min(counts) >= 0 else max(count for count in counts if count < 0),
            lambda: _common_spec([self, dataset]),
        )

    def cache(self, filename: str = "", name: str | None = None) -> Dataset:
        """Keep the elements in memory after the first whole pass."""
        if filename:
            raise NotImplementedError("cache: Tigon takes no `filename`; it caches in memory")
        kept: list[list[Any]] = []

        def filling() -> Items[Any]:
            seen = []
            for item in self._items():
                seen.append(item)
                yield item
            kept.append(seen)

        return self._rearranged(lambda: iter(kept[0]) if kept else filling(), self._count)

    def prefetch(self, buffer_size: SizeLike, name: str | None = None) -> Dataset:
        """The same elements. Each is made when it is asked for."""
        return self._rearranged(self._items, self._count)

    def _inner(self, function: Callable[..., Any], element: Any) -> Dataset:
        if not isinstance(inner := call_with(function, element), Dataset):
            raise TypeError(f"`map_func` must return a Dataset, got {type(inner).__name__}")
        return inner

    def flat_map(self, map_func: Callable[..., Dataset], name: str | None = None) -> Dataset:
        """The elements of the dataset that `map_func` gives for each element."""
        return self.interleave(map_func, 1)

    def interleave(
        self,
        map_func: Callable[..., Dataset],
        cycle_length: SizeLike | None = None,
        block_length: SizeLike | None = None,
        num_parallel_calls: SizeLike | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """`flat_map`, taking `block_length` elements in turn from `cycle_length` datasets.

        By default that is two datasets, where TensorFlow takes as many as the machine has cores.
        """
        inner = functools.partial(self._inner, frozen(map_func))
        width = 2 if cycle_length in (None, AUTOTUNE) else _positive(cycle_length, "cycle_length")
        block = 1 if block_length is None else _positive(block_length, "block_length")

        def items() -> Items[Any]:
            waiting = (inner(element)._elements() for element in self._elements())
            slots: deque[Items[Any] | None] = deque([None] * width)
            while slots:
                if (source := slots.popleft() or next(waiting, None)) is not None:
                    yield from (chunk := list(itertools.islice(source, block)))
                    slots.append(source if len(chunk) == block else None)

        def spec() -> Any:
            inners = [
                inner(example) for example in elements.examples(self._spec(), Dataset.from_tensors)
            ]
            return _common_spec(inners)

        return Dataset(items, UNKNOWN_CARDINALITY, spec)

    def window(
        self,
        size: SizeLike,
        shift: SizeLike | None = None,
        stride: SizeLike = 1,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Sliding windows. An element has a dataset in place of each tensor."""
        size, stride = _positive(size, "size"), _positive(stride, "stride")
        shift, span = size if shift is None else _positive(shift, "shift"), (size - 1) * stride + 1

        def of(column: Sequence[Tensor]) -> Dataset:
            return Dataset(lambda: iter(column), len(column), lambda: elements.spec_of(column))

        def items() -> Items[Any]:
            source, held = self._elements(), list[Any]()
            while True:
                held += itertools.islice(source, span - len(held))
                if len(held) < (span if drop_remainder else 1):
                    return
                columns, structure = elements.columns(held[::stride])
                yield structure.build(builtins.map(of, columns))
                deque(itertools.islice(source, max(shift - span, 0)), maxlen=0)
                del held[:shift]

        count = self._counted(
            lambda n: len(builtins.range(0, n - span + 1 if drop_remainder else n, shift))
        )
        return Dataset(items, count, lambda: map_specs(elements.DatasetSpec, self._spec()))

    def scan(
        self, initial_state: Any, scan_func: Callable[..., Any], name: str | None = None
    ) -> Dataset:
        """Each `output` of `state, output = scan_func(state, element)`."""
        start, function = normalised(initial_state), frozen(scan_func)

        def outputs(source: Iterable[Any]) -> Items[Any]:
            state = start
            for element in source:
                state, output = builtins.map(normalised, call_with(function, (state, element)))
                yield output

        def spec() -> Any:
            return elements.spec_of([next(outputs([x])) for x in elements.examples(self._spec())])

        return Dataset(lambda: outputs(self._elements()), self._count, spec)

    def reduce(
        self, initial_state: Any, reduce_func: Callable[..., Any], name: str | None = None
    ) -> Any:
        """The last value of `state = reduce_func(state, element)`."""
        return functools.reduce(
            lambda state, x: normalised(reduce_func(state, x)), self, normalised(initial_state)
        )

    def get_single_element(self, name: str | None = None) -> Any:
        """The only element."""
        if len(found := list(self.take(2))) != 1:
            raise InvalidArgumentError("the dataset does not have just one element")
        return found[0]

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        """`transformation_func(self)`."""
        return transformation_func(self)
