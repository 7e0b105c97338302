"""The product's settings, on a database of this test process's own. TEST_DATABASE=postgresql chooses PostgreSQL."""

import atexit
import os
import shutil
import tempfile

from tests.harness import services

for name in services.PRODUCT_VARIABLES:
    os.environ.pop(name, None)
os.environ["DRAGOMAN_HOME"] = tempfile.mkdtemp(prefix="dragoman-test-")
atexit.register(shutil.rmtree, os.environ["DRAGOMAN_HOME"], ignore_errors=True)
if os.environ.get("TEST_DATABASE") == "postgresql":
    os.environ |= services.made_secrets() | {"DATABASE_URL": services.shared_postgres().new_database()}

from config.settings import *  # noqa: E402, F403

ALLOWED_HOSTS.append("testserver")  # noqa: F405
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
PYTHON_RECIPES = "tests.harness.functions=*"
