"""The sums that the sealer keeps by name, as places that hold users' text. Names are replaced, and no sum changes."""

from collections.abc import Iterable, Sequence
from typing import Any

from django.db.models import BigIntegerField, F, Model, Value

from audit import seal
from audit.logs import INVOCATION_LOG
from audit.models import HAS_PERSON, Change, Invocation
from dragoman.erasure.place_kinds import ERASED_TEXT, Place
from dragoman.erasure.selection import Selection
from hosted.models import Caller


class Tallies(Place):
    """A row is identified by its model's one constraint, and `figures` are its sums."""

    def __init__(self, model: type[Model], name: str, searched: Sequence[str], figures: Sequence[str]) -> None:
        super().__init__(model, name, searched)
        self.figures = figures

    def names_in(self, column: str) -> set[str]:
        return set(self.rows.values_list(column, flat=True).distinct()) - {"", ERASED_TEXT}

    def search(self, selection: Selection) -> None:
        for column in self.searched:
            for name in filter(selection.holds_text, self.names_in(column)):
                selection.rows[self.model].update(self.rows.filter(**{column: name}).values_list("pk", flat=True))

    def erase_rows(self, selection: Selection, erasure: Change) -> None:
        """The names are looked up again, because erasing calls seals them, which adds to the sums."""
        if selection.needle:
            for column in self.searched:
                self.erase_names(erasure.account_id, column, filter(selection.holds_text, self.names_in(column)))

    def erase_names(self, account_id: int, column: str, names: Iterable[str]) -> None:
        for name in names:
            with seal.locked_chain(account_id, INVOCATION_LOG):  # so that the sealer adds nothing meanwhile
                for row in list(self.rows.filter(**{column: name}).values()):
                    self._rename(row, column)

    def _rename(self, row: dict[str, Any], column: str) -> None:
        """If another row has the same key afterwards, the two are added up."""
        options = self.model._meta
        [unique] = options.constraints
        key = {name: row[options.get_field(name).attname] for name in unique.fields} | {column: ERASED_TEXT}
        own = self.rows.filter(pk=row["id"])
        sums = {name: F(name) + Value(row[name], BigIntegerField()) for name in self.figures}
        if self.rows.filter(**key).update(**sums):
            own.delete()
        else:
            own.update(**{column: ERASED_TEXT})


class Usage(Tallies):
    """A person's name goes once no call has it any more."""

    def erase_unused(self, account_id: int) -> None:
        named = self.names_in("person")  # These are read first, since each comes from a call that is stored by then.
        if named:
            in_calls = Invocation.objects.filter(HAS_PERSON).values_list("person", flat=True).distinct()
            self.erase_names(account_id, "person", named.difference(in_calls))


class Spending(Tallies):
    """A caller that the account still has keeps its name here, or its budget would start afresh."""

    def names_in(self, column: str) -> set[str]:
        return super().names_in(column).difference(Caller.objects.values_list("name", flat=True))
