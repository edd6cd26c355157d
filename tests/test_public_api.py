"""The public API is what `public_api.txt` records, and all of it is documented."""

import public_api


def test_nothing_recorded_has_changed_or_gone():
    lost = set(public_api.RECORD.read_text().splitlines()) - set(public_api.lines())
    assert not lost, "users rely on these; if none of their calls can break, run `make api`"


def test_nothing_is_public_without_being_recorded():
    new = set(public_api.lines()) - set(public_api.RECORD.read_text().splitlines())
    assert not new, "these can never be taken back; if they are meant, run `make api`"


def is_documented(value):
    text = value.__doc__
    is_generated = isinstance(value, type) and (text or "").startswith(f"{value.__name__}(")
    return bool(text) and not is_generated and text != type(value).__doc__


def test_every_public_name_has_a_docstring():
    names = [(name, value) for name, value in public_api.python_names() if value is not None]
    assert [name for name, value in names if not is_documented(value)] == []
