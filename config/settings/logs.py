"""Logs go to standard error: JSON in production, and text where a person reads them."""

import sys
from typing import Any

from config.settings import environment as env
from dragoman.name_clashes import PACKAGES

_is_production = bool(env.text("DATABASE_URL"))
_default_format = "json" if _is_production and not sys.stderr.isatty() else "text"
_default_level = "INFO" if _is_production else "WARNING"
LOG_FORMAT = env.choice("LOG_FORMAT", _default_format, ["json", "text"])
LOG_LEVEL = env.choice("LOG_LEVEL", _default_level, ["DEBUG", "INFO", "WARNING", "ERROR"])

LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "json": {"()": "dragoman.server.logs.JsonFormatter"},
        "text": {"()": "dragoman.server.logs.TextFormatter", "shows_exception_messages": LOG_LEVEL == "DEBUG"},
    },
    "filters": {"outage": {"()": "dragoman.server.logs.NoOutageTraceback"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": LOG_FORMAT}},
    # Below WARNING, libraries log addresses, headers and statements, which may hold secrets.
    "root": {"handlers": ["stderr"], "level": "ERROR" if LOG_LEVEL == "ERROR" else "WARNING"},
    "loggers": {
        **{name: {"level": LOG_LEVEL} for name in PACKAGES},
        # Dragoman logs its own line for what these two would warn about.
        "django.request": {"level": "ERROR", "filters": ["outage"]},
        "psycopg.pool": {"level": "ERROR"},
    },
}
