"""The settings of `dragoman test`: an empty database in memory, no data folder, and no other service.

Of the environment, only the limits and PYTHON_RECIPES are read. A pipeline's DATABASE_URL may be another program's.
"""

import os
import re
import secrets
from unittest.mock import patch

_READ_VARIABLES = re.compile(r"LIMIT_\w+|TEMPLATE_FUEL|PYTHON_RECIPES")
_variables = {name: value for name, value in os.environ.items() if _READ_VARIABLES.fullmatch(name)}
_variables |= {
    "DATABASE_URL": "postgresql://unused.invalid/unused",  # With one, the settings make no data folder.
    "DRAGOMAN_HOME": os.devnull,
    "SECRET_KEY": secrets.token_urlsafe(50),
    "ENCRYPTION_KEYS": secrets.token_urlsafe(32),
    "LOG_FORMAT": "text",
    "LOG_LEVEL": "WARNING",
}
with patch.dict(os.environ, _variables, clear=True):
    from config.settings import *  # noqa: F403

DATABASE_URL = ""
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "file:dragoman?mode=memory&cache=shared"}}

# A bundle does not say which account it is for, so the account that it is checked in may use everything.
GOOGLE_IDENTITY_ACCOUNTS = ["test"]
PYTHON_RECIPES = re.sub("=[^;]*", "=test", _variables.get("PYTHON_RECIPES", ""))
