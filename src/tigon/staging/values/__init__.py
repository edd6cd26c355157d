"""One model for each kind of Python value. Importing this package registers them."""

from tigon.staging.trace.models import register
from tigon.staging.values import (
    arrays,
    constants,
    dicts,
    functions,
    iterators,
    library_objects,
    lists,
    objects,
    optionals,
    records,
    sets,
    staged_lists,
    strings,
    tensors,
    tuples,
)

# From the general to the particular: of the models that match a type, the last one counts.
register(
    objects.ObjectModel(),
    library_objects.LibraryObjectModel(),
    iterators.IteratorModel(),
    records.RecordModel(),
    records.DataclassModel(),
    functions.FunctionModel(),
    functions.MethodModel(),
    functions.PartialModel(),
    tuples.TupleModel(),
    tuples.SliceModel(),
    lists.DequeModel(),
    lists.BytearrayModel(),
    lists.ListModel(),
    dicts.DictModel(),
    sets.SetModel(),
    arrays.ArrayModel(),
    constants.ConstantModel(),
    constants.NumberModel(),
    strings.StringModel(),
    tensors.TensorModel(),
    tensors.VariableModel(),
    # Staging's own stand-ins.
    iterators.IndexedModel(),
    optionals.PartialValueModel(),
    optionals.UnmergeableModel(),
    staged_lists.StagedListModel(),
    staged_lists.MarkerModel(),
    strings.StagedTextModel(),
)
