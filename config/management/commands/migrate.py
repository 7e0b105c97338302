from typing import Any

from django.core.management.base import CommandError
from django.core.management.commands import migrate

from accounts.database import DATABASE_AWAY


class Command(migrate.Command):
    help = "Prepare or upgrade the database. The embedded default does this by itself."

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            return super().execute(*args, **options)
        except DATABASE_AWAY as error:
            raise CommandError(f"The database cannot be reached: {error}") from None
