"""Checking at start that the database, the keys and the Python recipes are usable."""

import atexit
import ctypes
import gc
import logging
import os
import platform
import resource
from contextlib import suppress

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.core.management.commands.migrate import Command as Migrate
from django.db import Error, connection
from django.db.migrations.executor import MigrationExecutor

from accounts.encryption import WrongKey
from accounts.installation import signing_key
from audit.logs import sealed
from dragoman.server import data_folder
from plumbing import core_choice, object_store
from plumbing.database import releasing_connection
from workflows.functions import functions_of

logger = logging.getLogger(__name__)
M_TRIM_THRESHOLD = -1  # from glibc's malloc.h
M_MMAP_THRESHOLD = -3
MAX_OPEN_FILES = 65_536


def _needs_migration() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def migrate() -> None:
    check_connection()
    if _needs_migration():
        call_command(Migrate(), verbosity=0, skip_checks=True)


def check_connection() -> None:
    """Connect directly, which says at once why it fails. The pool would only report a timeout."""
    if not settings.DATABASE_URL:
        return
    driver = connection.Database  # type: ignore[attr-defined]
    try:
        driver.connect(**connection.get_connection_params()).close()
    except driver.Error as error:
        message = f"The database in DATABASE_URL cannot be reached: {error}"
        raise ImproperlyConfigured(message) from None


def prepare_database() -> None:
    """Migrate the embedded default. PostgreSQL is only checked, since the operator migrates it."""
    try:
        if settings.DATABASE_URL:
            check_connection()
            if _needs_migration():
                raise ImproperlyConfigured("The database is not up to date. Run: dragoman migrate")
        else:
            with data_folder.locked(settings.DRAGOMAN_HOME):
                migrate()
    except Error as error:
        name = connection.settings_dict["NAME"]
        raise ImproperlyConfigured(f"The database {name} cannot be used: {error}") from None


def check_encryption_keys() -> None:
    try:
        signing_key()
    except WrongKey as error:
        raise ImproperlyConfigured(f"The stored secrets cannot be opened. {error}") from None


def prepare() -> None:
    object_store.check_settings()
    with releasing_connection():
        prepare_database()
        check_encryption_keys()
    functions_of("")  # This loads every module in PYTHON_RECIPES.
    if settings.OTEL_ENDPOINT:
        _export_traces()


def _export_traces() -> None:
    """A missing extra is only a warning: a platform may set the endpoint for all that it runs."""
    try:
        from dragoman.server import traces
    except ModuleNotFoundError:
        logger.warning(
            "An OTLP endpoint is set, but traces are exported only with Dragoman's `otel` extra installed.",
        )
    else:
        sealed.connect(traces.export)


def prepare_or_exit() -> None:
    try:
        prepare()
    except ImproperlyConfigured as error:
        raise SystemExit(str(error)) from None


def tune_process() -> None:
    """Set up a web or worker process for heavy load, before it takes work."""
    logging.captureWarnings(True)
    _allow_many_connections()
    _return_large_blocks()
    if hasattr(os, "SCHED_BATCH"):
        # A thread that is woken would otherwise displace the one that woke it, and then wait for the GIL that it holds.
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    core_choice.keep_choosing()
    # What is loaded by now is never freed, and reference counting frees a call's objects, so the
    # collector seldom needs to look for cycles.
    gc.freeze()
    atexit.register(gc.unfreeze)  # The last collection closes the files that a recipe's module keeps open.
    gc.set_threshold(20_000, 10, 10)


def _return_large_blocks() -> None:
    """By default glibc keeps a freed block of up to 32 MB for the thread that had it, and there are many threads."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 4 * 2**20)
        libc.mallopt(M_TRIM_THRESHOLD, 8 * 2**20)


def _allow_many_connections() -> None:
    """Raise the limit on open files. The usual 1,024 is too few for one process's streams."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MAX_OPEN_FILES)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
