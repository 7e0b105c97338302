"""The `dragoman` command. Django's apps take a second to load, so they load only if needed."""

import ast
import gc
import os
import sys
from importlib import import_module
from pathlib import Path

from dragoman.name_clashes import PACKAGES, exit_on_name_clash

COMMANDS = Path(__file__).parent / "management" / "commands"
GROUPS = {
    "Start": ["demo", "serve", "worker"],
    "Build": ["apply", "export", "schema", "openapi", "inspect", "guardrail"],
    "Test and release": ["test", "recipe", "replay", "versions", "rollback"],
    "Run": ["run", "call", "answer", "event", "trigger"],
    "Give access": ["account", "member", "operator", "key", "token"],
}
REMOTE_COMMANDS = (
    "apply",
    "export",
    "replay",
    "versions",
    "rollback",
    "run",
    "call",
    "answer",
    "event",
    "trigger",
    "guardrail",
    "erase",
)
# These limits only guard this process. The server applies its own, which may have been raised.
CLIENT_LIMITS = {"LIMIT_BUNDLE_BYTES": 2**28, "LIMIT_REQUEST_BYTES": 2**28, "LIMIT_NESTING": 200}
EXIT_BROKEN_PIPE = 141


def main() -> None:
    match sys.argv[1:]:
        case [] | ["help" | "--help" | "-h"]:
            print(overview())
        case ["version" | "--version"]:
            exit_on_name_clash()
            from plumbing.version import installed_version

            print("dragoman", installed_version())
        case ["help", name] if not name.startswith("-"):
            _run(name, ["--help"])
        case [name, *arguments]:
            _run(name, arguments)


def is_remote() -> bool:
    return bool(os.environ.get("DRAGOMAN_URL") or os.environ.get("DRAGOMAN_TOKEN"))


def overview() -> str:
    summaries = {path.stem: _summary(path) for path in sorted(COMMANDS.glob("[a-z]*.py"))}
    grouped = {name for names in GROUPS.values() for name in names}
    groups = GROUPS | {"Operate": [name for name in summaries if name not in grouped]}

    lines = ["Dragoman calls, hosts and audits A2A agents.", ""]
    lines.append("usage: dragoman COMMAND [--help] ...")
    for title, names in groups.items():
        lines += ["", title]
        lines += [f"  {name.replace('_', '-'):19} {summaries[name]}" for name in names]
    remote = ", ".join(REMOTE_COMMANDS)
    lines += [
        "",
        f"With DRAGOMAN_URL and DRAGOMAN_TOKEN set, these use a server's API:\n{remote}.",
        "Django's own commands work too: dragoman help --commands",
    ]
    return "\n".join(lines)


def _summary(command: Path) -> str:
    """The first sentence of a command's `help`, read without importing the command."""
    for node in ast.walk(ast.parse(command.read_bytes())):
        match node:
            case ast.Assign(targets=[ast.Name(id="help")], value=ast.Constant(value=str(text))):
                return text.partition(". ")[0].removesuffix(".")
    return ""


def _run(name: str, arguments: list[str]) -> None:
    gc.set_threshold(100_000)  # Importing makes many objects and no garbage.
    from django.core.exceptions import ImproperlyConfigured

    if not name.startswith("-"):
        name = name.replace("-", "_")
    argv = ["dragoman", name, *arguments]
    asks_for_help = arguments in (["--help"], ["-h"])
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        if name in REMOTE_COMMANDS and (is_remote() or asks_for_help):
            _run_without_apps(name, argv)
        elif name == "test":
            os.environ["DJANGO_SETTINGS_MODULE"] = "config.offline"
            _run_with_apps(argv)
        else:
            _run_with_apps(argv)
        sys.stdout.flush()
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    except BrokenPipeError:  # as in `dragoman export | head`
        # Python flushes stdout again as it exits, which would fail in the same way.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(EXIT_BROKEN_PIPE)


def _run_without_apps(name: str, argv: list[str]) -> None:
    from django.conf import settings
    from django.core.management import load_command_class

    exit_on_name_clash(package for package in PACKAGES if package != "config")
    settings.configure(USE_I18N=False, **CLIENT_LIMITS)
    load_command_class("dragoman.cli", name).run_from_argv(argv)


def _run_with_apps(argv: list[str]) -> None:
    from django.core.management import execute_from_command_line

    exit_on_name_clash()
    _check_settings_module(os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings"))
    execute_from_command_line(argv)


def _check_settings_module(name: str) -> None:
    """Load the settings now, because Django would hide a fault in them behind "Unknown command"."""
    advice = "Unset it, or name a module that starts with `from config.settings import *`."
    if not name or name.startswith("."):
        sys.exit(f"DJANGO_SETTINGS_MODULE is {name!r}, which is not a module's name. {advice}")
    try:
        module = import_module(name)
    except ImportError as error:
        if name == "config.settings":
            raise
        sys.exit(f"DJANGO_SETTINGS_MODULE names {name}, which cannot be loaded: {error}. {advice}")
    if "dragoman.cli" not in getattr(module, "INSTALLED_APPS", ()):
        sys.exit(f"DJANGO_SETTINGS_MODULE names {name}, which is another project's. {advice}")
