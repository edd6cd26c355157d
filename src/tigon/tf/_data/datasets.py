"""`tf.data.Dataset`."""

from __future__ import annotations

import bisect
import builtins
import functools
import itertools
import logging
import math
import operator
import threading
from collections.abc import Callable, Iterable, Sequence
from collections.abc import Iterator as Items
from typing import Any

import numpy as np

import tigon as tg
from tigon.core import tree
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, DTypeLike, SizeLike
from tigon.ops.random.generator import PrivateStream, generator
from tigon.tf._data import elements, sampling, streams
from tigon.tf._data.arguments import (
    AUTOTUNE,
    INFINITE_CARDINALITY,
    UNKNOWN_CARDINALITY,
    positive,
    thread_count,
)
from tigon.tf._data.caches import MemoryCache
from tigon.tf._data.elements import BaseDataset, call_with, map_specs, normalised
from tigon.tf._data.iterators import Iterator, NumPyIterator
from tigon.tf._data.mapping import Mapper
from tigon.tf._data.options import Options
from tigon.tf._data.rows import ArrayRows, NumberRows, RowFormat
from tigon.tf._data.runs import RandomStage, StageFunction, current_run
from tigon.tf._host.composite import Composite
from tigon.tf._ops.runtime import require_eager
from tigon.tf._ops.specs import TensorSpec
from tigon.tf.errors import InvalidArgumentError

_MAX_THREADS = 64
_ELEMENTS_FOR_A_SPEC = 8


def _common_spec(datasets: Iterable[Dataset]) -> Any:
    return elements.common_spec([dataset._spec() for dataset in datasets])


def _as_dataset(result: Any) -> Dataset:
    if not isinstance(result, Dataset):
        raise TypeError(f"`map_func` must return a Dataset, got {type(result).__name__}")
    return result


def _started(make: Callable[[Any], Any], source: Items[Any], stage: RandomStage) -> Items[Any]:
    """The elements of the dataset that is made for each item. Its keys come from the `stage`."""
    start = current_run().starter()
    draws = PrivateStream(tg.asarray(stage.generator().integers(2**63))).branches()

    def started(item: Any) -> Items[Any]:
        return next(draws).run(lambda: start(_as_dataset(make(item))._elements))

    return builtins.map(started, source)


class Dataset(BaseDataset):
    """A sequence of elements: tensors, or tuples and dicts of them. Make one with a static method.

    Elements always come in order, whatever `deterministic` is.
    """

    def __init__(
        self,
        items: Callable[[], Items[Any]],
        count: int,
        spec: Callable[[], Any],
        rows: RowFormat | None = None,
        is_cheap: bool = False,
        *,
        inputs: Iterable[Dataset | RandomStage | MemoryCache] = (),
    ) -> None:
        """The items are the elements, or else in the format `rows`. Cheap ones are in memory.

        `inputs` are the datasets, the random numbers and the caches that they come from.
        """
        require_eager("makes a Dataset")
        self._items, self._count, self._spec = items, count, spec
        self._rows, self._is_cheap = rows, is_cheap
        stages = (x._stages if isinstance(x, Dataset) else [x] for x in inputs)
        self._stages: tuple[RandomStage | MemoryCache, ...] = (
            *dict.fromkeys(itertools.chain(*stages)),
        )

    def _elements(self) -> Items[Any]:
        items = self._items()
        return items if self._rows is None else builtins.map(self._rows.one, items)

    def _derived(
        self, items: Callable[[], Items[Any]], count: int, spec: Callable[[], Any], *more: Any
    ) -> Dataset:
        """A stage after this one, with any `more` inputs."""
        return Dataset(items, count, spec, inputs=[self, *more])

    def _rearranged(self, items: Callable[[], Items[Any]], count: int, *more: Any) -> Dataset:
        """The same, for a stage that only chooses among the items."""
        return Dataset(items, count, self._spec, self._rows, self._is_cheap, inputs=[self, *more])

    def _restructured(self, nest: Callable[[Any], Any]) -> Dataset:
        """`map`, for a function of ours that only nests the tensors anew."""
        return self._derived(
            lambda: builtins.map(nest, self._elements()), self._count, lambda: nest(self._spec())
        )

    def _trials(self, function: Callable[[Any], Any]) -> list[Any]:
        """Some results of a function on elements: made-up ones, or if those fail the first."""
        try:
            return elements.trials(function, self._spec(), Dataset.from_tensors)
        except Exception:
            first = list(itertools.islice(self._elements(), _ELEMENTS_FOR_A_SPEC))
            if not first:
                raise
        return list(builtins.map(function, first))

    def _counted(self, count: Callable[[int], int]) -> int:
        return self._count if self._count < 0 else count(self._count)

    def __iter__(self) -> Iterator:
        return Iterator(self._elements, lambda: self.element_spec, self._stages)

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
        return NumPyIterator(self._elements, lambda: self.element_spec, self._stages)

    @staticmethod
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        """The rows of these tensors."""
        require_eager("makes a Dataset")
        leaves, structure = tree.flatten(normalised(tensors))
        shapes = [x.shape if isinstance(x, Composite) else x._shape for x in leaves]
        if len(lengths := {shape[:1] for shape in shapes}) != 1 or () in lengths:
            raise ValueError(f"from_tensor_slices: expected tensors of one length, got {shapes}")
        whole, count = structure.build(leaves), shapes[0][0]
        specs = map_specs(elements.unbatched_spec, elements.spec_of([whole]))
        if any(isinstance(x, Composite) for x in leaves):
            return Dataset(lambda: elements.rows_of(whole), count, lambda: specs)
        rows = ArrayRows([x._numpy() for x in leaves], structure)
        return Dataset(lambda: iter(builtins.range(count)), count, lambda: specs, rows, True)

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
        spec, rows = TensorSpec((), output_type), NumberRows(output_type)
        return Dataset(numbers.__iter__, len(numbers), lambda: spec, rows, is_cheap=True)

    @staticmethod
    def counter(
        start: SizeLike = 0,
        step: SizeLike = 1,
        dtype: DTypeLike = tg.int64,
        name: str | None = None,
    ) -> Dataset:
        """Numbers without end."""
        numbers = functools.partial(itertools.count, operator.index(start), operator.index(step))
        spec = TensorSpec((), dtype)
        return Dataset(numbers, INFINITE_CARDINALITY, lambda: spec, NumberRows(dtype), True)

    @staticmethod
    def random(
        seed: int | None = None,
        rerandomize_each_iteration: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Random integers below `2**32`, without end."""
        stage = RandomStage(seed, bool(rerandomize_each_iteration))

        def numbers() -> Items[Any]:
            return builtins.map(stage.generator().integers, itertools.repeat(2**32))

        spec, rows = TensorSpec((), tg.int64), NumberRows(tg.int64)
        return Dataset(numbers, INFINITE_CARDINALITY, lambda: spec, rows, True, inputs=[stage])

    @staticmethod
    def list_files(
        file_pattern: Any,
        shuffle: bool | None = None,
        seed: int | None = None,
        name: str | None = None,
    ) -> Dataset:
        """The paths that a pattern matches, or that several do. By default they are shuffled."""
        from tigon.tf._io.files import matching_files

        if not (paths := matching_files(file_pattern)).size:
            raise InvalidArgumentError(f"no file matches {file_pattern}")
        data = Dataset.from_tensor_slices(paths)
        return data.shuffle(paths.size, seed) if shuffle or shuffle is None else data

    @staticmethod
    def choose_from_datasets(
        datasets: Sequence[Dataset], choice_dataset: Dataset, stop_on_empty_dataset: bool = True
    ) -> Dataset:
        """An element from each of the datasets that `choice_dataset` gives the number of."""

        def checked(choice: Any) -> int:
            if not 0 <= (number := operator.index(choice)) < len(datasets):
                raise InvalidArgumentError(f"there is no dataset number {number}")
            return number

        def items() -> Items[Any]:
            choices = builtins.map(checked, choice_dataset._elements())
            sources = [dataset._elements() for dataset in datasets]
            return streams.chosen(sources, lambda _: next(choices, None), stop_on_empty_dataset)

        return choice_dataset._derived(
            items, UNKNOWN_CARDINALITY, lambda: _common_spec(datasets), *datasets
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
        stage = RandomStage(seed, bool(rerandomize_each_iteration))

        def items() -> Items[Any]:
            choose = sampling.chooser(odds, stage.generator())
            return streams.chosen([d._elements() for d in datasets], choose, stop_on_empty_dataset)

        return Dataset(
            items, UNKNOWN_CARDINALITY, lambda: _common_spec(datasets), inputs=[*datasets, stage]
        )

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
            rows = streams.zipped([part._elements() for part in parts])
            return builtins.map(structure.build, rows)

        count = min(finite, default=INFINITE_CARDINALITY)
        return Dataset(
            items, count, lambda: structure.build(part._spec() for part in parts), inputs=parts
        )

    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: SizeLike | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """`map_func` on each element. A tuple is passed as several arguments."""
        mapper, count = Mapper(map_func), min(thread_count(num_parallel_calls), _MAX_THREADS)

        def each(source: Items[Any]) -> Items[Any]:
            if num_parallel_calls is None:
                return builtins.map(mapper, source)
            from tigon.tf._data.threads import ParallelMap

            return ParallelMap(source, mapper.prepare, mapper.is_thread_safe, count)

        def items() -> Items[Any]:
            if self._is_cheap and self._rows is not None:
                return mapper.in_batches(
                    mapper.numbered(self._items()), self._rows, each, num_parallel_calls is not None
                )
            return each(mapper.numbered(self._elements()))

        def result(element: Any) -> Any:
            return normalised(call_with(mapper.function, element), is_result=True)

        return self._derived(items, self._count, lambda: elements.spec_of(self._trials(result)))

    def _selected(self, select: Callable[..., Items[Any]], predicate: Any) -> Dataset:
        function = StageFunction(predicate)

        def items() -> Items[Any]:
            return select(function.caller(), self._elements())

        return self._derived(items, UNKNOWN_CARDINALITY, self._spec)

    def filter(self, predicate: Callable[..., Any], name: str | None = None) -> Dataset:
        """The elements for which the predicate holds."""
        return self._selected(builtins.filter, predicate)

    def take_while(self, predicate: Callable[..., Any], name: str | None = None) -> Dataset:
        """The elements before the first for which the predicate fails."""
        return self._selected(itertools.takewhile, predicate)

    def _batched(
        self, size: Any, drop: Any, combine: Callable[[list[Any]], Any], spec: Callable[[], Any]
    ) -> Dataset:
        size, drop = positive(size, "batch_size"), bool(drop)
        batched = functools.partial(elements.batched_spec, size=size if drop else None)
        return Dataset(
            lambda: builtins.map(combine, streams.chunks(self._items(), size, drop)),
            self._counted(lambda count: count // size if drop else -(-count // size)),
            lambda: map_specs(batched, spec()),
            is_cheap=self._is_cheap,
            inputs=[self],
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

        def stacked(rows: list[Any]) -> Any:
            return elements.stacked(
                rows, self.element_spec if elements.may_be_ragged(rows[0]) else None
            )

        combine = stacked if self._rows is None else self._rows.many
        batches = self._batched(batch_size, drop_remainder, combine, self._spec)
        vars(batches)["_batch_size"] = batch_size  # Keras's `split_dataset` looks for it.
        return batches

    def ragged_batch(
        self, batch_size: SizeLike, drop_remainder: bool = False, *, name: str | None = None
    ) -> Dataset:
        """`batch`, in which a tensor with an open dimension gives a ragged one."""
        specs = map_specs(elements.ragged_spec, self.element_spec)
        combine = functools.partial(elements.stacked, specs=specs)
        plain = self._derived(self._elements, self._count, self._spec)
        return plain._batched(batch_size, drop_remainder, combine, lambda: specs)

    def rebatch(
        self, batch_size: SizeLike, drop_remainder: bool = False, name: str | None = None
    ) -> Dataset:
        """The rows of the elements, in batches of another size."""
        return self.unbatch().batch(batch_size, drop_remainder)

    def padded_batch(
        self,
        batch_size: SizeLike,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """`batch`, with each tensor padded at its ends to a given shape or to the largest."""
        plain = self._derived(self._elements, self._count, self._spec)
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
        function = StageFunction(element_length_func)

        def keyed(length: Callable[[Any], Any], element: Any) -> tuple[int, Any]:
            return bisect.bisect_right(bucket_boundaries, int(length(element))), element

        def padded(group: tuple[int, list[Any]]) -> Any:
            return elements.padded(group[1], padded_shapes, padding_values)

        def items() -> Items[Any]:
            pairs = builtins.map(functools.partial(keyed, function.caller()), self._elements())
            size_of = bucket_batch_sizes.__getitem__
            return builtins.map(padded, streams.groups(pairs, size_of, drop_remainder))

        return self._derived(items, UNKNOWN_CARDINALITY, self.padded_batch(1, padded_shapes)._spec)

    def group_by_window(
        self,
        key_func: Callable[..., Any],
        reduce_func: Callable[[Tensor, Dataset], Dataset],
        window_size: SizeLike | None = None,
        window_size_func: Callable[[Tensor], Any] | None = None,
        name: str | None = None,
    ) -> Dataset:
        """The elements of `reduce_func(key, window)`, for each window of elements with one key."""
        if (window_size is None) == (window_size_func is None):
            raise ValueError("give either `window_size` or `window_size_func`")
        functions = key_func, reduce_func, window_size_func or (lambda key: window_size)
        keying, reducing, sizing = builtins.map(StageFunction, functions)
        stage = RandomStage(None, do_differ=True)

        def keyed(key_of: Callable[[Any], Any], element: Any) -> tuple[int, Any]:
            return int(key_of(element)), element

        def reduced(reduce: Callable[[Any], Any], group: tuple[int, list[Any]]) -> Dataset:
            key, members = group
            window = Dataset(members.__iter__, len(members), self._spec)
            return _as_dataset(reduce((tg.asarray(key), window)))

        def items() -> Items[Any]:
            pairs = builtins.map(functools.partial(keyed, keying.caller()), self._elements())
            size_of = sizing.caller()
            groups = streams.groups(
                pairs, lambda key: positive(size_of(tg.asarray(key)), "window_size")
            )
            reduce = functools.partial(reduced, reducing.caller())
            return streams.chained(_started(reduce, groups, stage))

        def spec() -> Any:
            return _common_spec(self._trials(lambda x: reduced(reducing.caller(), (0, [x]))))

        return self._derived(items, UNKNOWN_CARDINALITY, spec, stage)

    def unbatch(self, name: str | None = None) -> Dataset:
        """The rows of each element."""
        return self._derived(
            lambda: streams.chained(builtins.map(elements.rows_of, self._elements())),
            UNKNOWN_CARDINALITY,
            lambda: map_specs(elements.unbatched_spec, self._spec()),
        )

    def unique(self, name: str | None = None) -> Dataset:
        """The elements, which are scalars, that have not come before."""

        def items() -> Items[Any]:
            seen: set[Any] = set()

            def is_new(element: Tensor) -> bool:
                count = len(seen)
                seen.add(element.item())
                return len(seen) > count

            return builtins.filter(is_new, self._elements())

        return self._derived(items, UNKNOWN_CARDINALITY, self._spec)

    def rejection_resample(
        self,
        class_func: Callable[..., Any],
        target_dist: ArrayLike,
        initial_dist: ArrayLike | None = None,
        seed: int | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Pairs of a class and an element, some dropped so that classes come as in `target_dist`.

        Without `initial_dist`, the shares of the classes are estimated as they come.
        """
        function, target = StageFunction(class_func), np.array(target_dist, float)
        known = None if initial_dist is None else np.array(initial_dist, float)
        stage = RandomStage(seed, do_differ=True)

        def pairing() -> Callable[[Any], tuple[Any, Any]]:
            class_of = function.caller()
            return lambda element: (normalised(class_of(element)), element)

        def items() -> Items[Any]:
            is_accepted = sampling.acceptor(target, known, stage.generator())
            pairs = builtins.map(pairing(), self._elements())
            return builtins.filter(lambda pair: is_accepted(int(pair[0])), pairs)

        def spec() -> Any:
            return elements.spec_of(self._trials(pairing()))

        return self._derived(items, UNKNOWN_CARDINALITY, spec, stage)

    def ignore_errors(self, log_warning: bool = False, name: str | None = None) -> Dataset:
        """The elements whose making raises none of `tf.errors`."""
        level = logging.WARNING if log_warning else logging.DEBUG
        report = functools.partial(logging.getLogger("tensorflow").log, level, "skipped: %s")
        return self._rearranged(
            lambda: streams.without_errors(self._items(), report), UNKNOWN_CARDINALITY
        )

    def with_options(self, options: Options, name: str | None = None) -> Dataset:
        """The same elements."""
        return self._rearranged(self._items, self._count)

    def shuffle(
        self,
        buffer_size: SizeLike,
        seed: int | None = None,
        reshuffle_each_iteration: bool | None = True,
        name: str | None = None,
    ) -> Dataset:
        """Draw each element at random from a buffer of the next so many."""
        is_whole = operator.index(buffer_size) == UNKNOWN_CARDINALITY
        size = math.inf if is_whole else positive(buffer_size, "buffer_size")
        stage = RandomStage(seed, reshuffle_each_iteration is not False)
        return self._rearranged(
            lambda: streams.shuffled(self._items(), size, stage.generator()), self._count, stage
        )

    def repeat(self, count: SizeLike | None = None, name: str | None = None) -> Dataset:
        """So many passes, or by default passes without end."""
        times = -1 if count is None else operator.index(count)

        def items() -> Items[Any]:
            return streams.repeated(functools.partial(current_run().starter(), self._items), times)

        total = INFINITE_CARDINALITY if times < 0 else self._counted(lambda n: n * times)
        return self._rearranged(items, total if times and self._count else 0)

    def take(self, count: SizeLike, name: str | None = None) -> Dataset:
        """At most the first so many elements. -1 takes all."""
        if (limit := operator.index(count)) < 0:
            return self
        is_endless = self._count == INFINITE_CARDINALITY
        total = limit if is_endless else self._counted(lambda n: min(n, limit))
        return self._rearranged(lambda: streams.sliced(self._items(), 0, limit), total)

    def skip(self, count: SizeLike, name: str | None = None) -> Dataset:
        """All but the first so many elements. -1 skips all."""
        if (start := operator.index(count)) < 0:
            return self.take(0)
        total = self._counted(lambda n: max(n - start, 0))
        return self._rearranged(lambda: streams.sliced(self._items(), start, None), total)

    def shard(self, num_shards: SizeLike, index: SizeLike, name: str | None = None) -> Dataset:
        """Every `num_shards`th element, from `index` on."""
        step, start = positive(num_shards, "num_shards"), operator.index(index)
        if not 0 <= start < step:
            raise InvalidArgumentError(f"shard: `index` must be below {step}, got {start}")
        total = self._counted(lambda n: len(builtins.range(start, n, step)))
        return self._rearranged(lambda: streams.sliced(self._items(), start, None, step), total)

    def enumerate(self, start: SizeLike = 0, name: str | None = None) -> Dataset:
        """Pairs of a count and an element."""
        return Dataset.zip(Dataset.counter(start), self)

    def concatenate(self, dataset: Dataset, name: str | None = None) -> Dataset:
        """These elements, then those."""
        counts = self._count, dataset._count
        starts = self._elements, dataset._elements
        return self._derived(
            lambda: streams.chained(builtins.map(current_run().start, starts)),
            sum(counts) if min(counts) >= 0 else max(count for count in counts if count < 0),
            lambda: _common_spec([self, dataset]),
            dataset,
        )

    def cache(self, filename: str = "", name: str | None = None) -> Dataset:
        """Keep the elements of the first whole pass: in memory, or in a file, for later runs."""
        if filename:
            from tigon.tf._data.file_caches import FileCache

            in_file = FileCache(self._elements, self._spec, filename)
            return self._derived(in_file.items, self._count, self._spec)
        cache = MemoryCache(self._items, self._spec)
        return self._rearranged(cache.items, self._count, cache)

    def prefetch(self, buffer_size: SizeLike, name: str | None = None) -> Dataset:
        """The same elements, of which another thread makes so many ahead."""
        if self._is_cheap or not (depth := operator.index(buffer_size)):
            return self._rearranged(self._items, self._count)
        from tigon.tf._data.threads import Prefetcher

        ahead = None if depth == AUTOTUNE else positive(depth, "buffer_size")
        start = functools.partial(Prefetcher, self._elements, ahead, threading.Lock())
        return self._derived(start, self._count, self._spec)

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
        function, stage = StageFunction(map_func), RandomStage(None, do_differ=True)
        width = 2 if cycle_length in (None, AUTOTUNE) else positive(cycle_length, "cycle_length")
        block = 1 if block_length is None else positive(block_length, "block_length")

        def items() -> Items[Any]:
            inners = _started(function.caller(), self._elements(), stage)
            return streams.interleaved(inners, width, block)

        def spec() -> Any:
            return _common_spec(self._trials(lambda x: _as_dataset(function.caller()(x))))

        return self._derived(items, UNKNOWN_CARDINALITY, spec, stage)

    def window(
        self,
        size: SizeLike,
        shift: SizeLike | None = None,
        stride: SizeLike = 1,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Sliding windows. An element has a dataset in place of each tensor."""
        size, stride = positive(size, "size"), positive(stride, "stride")
        shift, span = size if shift is None else positive(shift, "shift"), (size - 1) * stride + 1

        def of(column: Sequence[Tensor]) -> Dataset:
            return Dataset(lambda: iter(column), len(column), lambda: elements.spec_of(column))

        def as_element(window: list[Any]) -> Any:
            columns, structure = elements.columns(window[::stride])
            return structure.build(builtins.map(of, columns))

        def items() -> Items[Any]:
            windows = streams.windows(self._elements(), span, shift, drop_remainder)
            return builtins.map(as_element, windows)

        count = self._counted(
            lambda n: len(builtins.range(0, n - span + 1 if drop_remainder else n, shift))
        )
        return self._derived(items, count, lambda: map_specs(elements.DatasetSpec, self._spec()))

    def scan(
        self, initial_state: Any, scan_func: Callable[..., Any], name: str | None = None
    ) -> Dataset:
        """Each `output` of `state, output = scan_func(state, element)`."""
        start, function = normalised(initial_state), StageFunction(scan_func)

        def outputs(source: Iterable[Any]) -> Items[Any]:
            state, call = start, function.caller()

            def step(element: Any) -> Any:
                nonlocal state
                state, output = builtins.map(normalised, call((state, element)))
                return output

            return builtins.map(step, source)

        def spec() -> Any:
            return elements.spec_of(self._trials(lambda element: next(outputs([element]))))

        return self._derived(lambda: outputs(self._elements()), self._count, spec)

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
