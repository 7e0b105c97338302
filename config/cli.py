"""The `dragoman` command."""

import os
import sys

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    try:
        import config.settings  # noqa: F401  Django would hide the reason behind "Unknown command".
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    execute_from_command_line(["dragoman", *sys.argv[1:]])
