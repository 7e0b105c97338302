"""Everything here comes from the environment; docs/settings.md lists it."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ

from config import home
from config.settings.admin import *  # noqa: F403
from config.settings.api import *  # noqa: F403
from config.settings.duties import *  # noqa: F403

env = environ.Env()
BASE_DIR = Path(__file__).resolve().parents[2]
MIB = 1024 * 1024

# The stack

DATABASE_URL = env.str("DATABASE_URL", "")
REDIS_URL = env.str("REDIS_URL", "")
DRAGOMAN_HOME = Path(env.str("DRAGOMAN_HOME", "") or "~/.local/share/dragoman").expanduser().resolve()

DATABASES: dict[str, dict[str, Any]]
if DATABASE_URL:
    _secrets = home.given_secrets()
    home.require_secrets(_secrets)
    DATABASES = {"default": env.db_url_config(DATABASE_URL) | {"CONN_HEALTH_CHECKS": True}}
    DATABASES["default"]["OPTIONS"] = {
        "connect_timeout": 3,
        "pool": {"min_size": 1, "max_size": env.int("DATABASE_POOL_SIZE", 8), "timeout": 5},
    } | DATABASES["default"].get("OPTIONS", {})
else:
    _secrets = home.generated_secrets(DRAGOMAN_HOME) | home.given_secrets()
    DATABASES = {
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": DRAGOMAN_HOME / "dragoman.sqlite3",
            "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 20, "init_command": "PRAGMA journal_mode=WAL"},
        }
    }

SECRET_KEY = _secrets["SECRET_KEY"]
ENCRYPTION_KEYS = home.encryption_keys(_secrets["ENCRYPTION_KEYS"])

# Addresses

PUBLIC_URL = env.str("PUBLIC_URL", "").strip().rstrip("/")
TRUSTED_PROXIES = env.list("TRUSTED_PROXIES", default=[])
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *env.list("ALLOWED_HOSTS", default=[])]
if PUBLIC_URL:
    ALLOWED_HOSTS.append(urlsplit(PUBLIC_URL).hostname or "")
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
if PUBLIC_URL.startswith("https://"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True

# Limits

LIMIT_REQUEST_BYTES = env.int("LIMIT_REQUEST_BYTES", 16 * MIB)
LIMIT_REPLY_BYTES = env.int("LIMIT_REPLY_BYTES", 32 * MIB)
LIMIT_CARD_BYTES = env.int("LIMIT_CARD_BYTES", MIB)
LIMIT_BUNDLE_BYTES = env.int("LIMIT_BUNDLE_BYTES", 4 * MIB)
LIMIT_NESTING = env.int("LIMIT_NESTING", 64)
LIMIT_STEPS = env.int("LIMIT_STEPS", 500)
LIMIT_LOOP_ITEMS = env.int("LIMIT_LOOP_ITEMS", 10_000)
LIMIT_HOPS = env.int("LIMIT_HOPS", 8)
TEMPLATE_FUEL = env.int("TEMPLATE_FUEL", 10_000_000)
DATA_UPLOAD_MAX_MEMORY_SIZE = LIMIT_REQUEST_BYTES

# Workers

WORKER_RUNS = env.int("WORKER_RUNS", 1200 if REDIS_URL else 250)
LEASE_SECONDS = env.float("LEASE_SECONDS", 15)
PYTHON_RECIPES = env.str("PYTHON_RECIPES", "")
HEALTH_CHECK_SECONDS = env.int("HEALTH_CHECK_SECONDS", 300)

# Django

INSTALLED_APPS = [
    "config",
    "unfold.apps.BasicAppConfig",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "rest_framework",
    "django_filters",
    "drf_spectacular",
    "accounts",
    "audit",
    "registry",
    "workflows",
    "hosted",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    *ADMIN_MIDDLEWARE,  # noqa: F405
]
ROOT_URLCONF = "config.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BASE_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
STATIC_URL = "/static/"
SERVESTATIC_USE_FINDERS = True  # so that there is no collectstatic step
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False

globals().update(env.email_url("EMAIL_URL", default="dummymail://"))
DEFAULT_FROM_EMAIL = env.str("DEFAULT_FROM_EMAIL", "dragoman@localhost")
EMAIL_TIMEOUT = 10

LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"text": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "text"}},
    "root": {"handlers": ["stderr"], "level": env.str("LOG_LEVEL", "WARNING")},
    # The HTTP libraries log addresses and headers, which may hold a credential.
    "loggers": {name: {"level": "WARNING"} for name in ("httpx2", "httpcore2")},
}
