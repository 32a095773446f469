"""`dataclasses.replace` at a quarter of its cost. One edit of a task calls it up to ten times."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # mypy checks the fields' names and types only for the original.
    from dataclasses import replace
else:

    def replace(original, /, **changes):
        """This skips `__init__`, so it suits only dataclasses that have no `__post_init__` and no slots."""
        copy = object.__new__(type(original))
        vars(copy).update(vars(original), **changes)
        if len(vars(copy)) != len(vars(original)):
            raise TypeError(f"{type(original).__name__} has no field {min(changes.keys() - vars(original))}.")
        return copy


__all__ = ["replace"]
