"""Django's settings. They come from the environment, as docs/reference/settings.md describes."""

from pathlib import Path
from urllib.parse import urlsplit

import environ
from django.http.request import split_domain_port

from config.settings import environment as env
from config.settings import services
from config.settings.admin import *  # noqa: F403
from config.settings.api import *  # noqa: F403
from config.settings.logs import *  # noqa: F403
from config.settings.sign_in import *  # noqa: F403
from dragoman.server import data_folder

BASE_DIR = Path(__file__).resolve().parents[2]
MIB = 1024 * 1024

# The database, Redis and the secrets

DATABASE_URL = env.text("DATABASE_URL")
REDIS_URL = services.redis_url()
PAYLOAD_STORE_URL = env.url("PAYLOAD_STORE_URL", "s3").rstrip("/")
DRAGOMAN_HOME = Path(env.text("DRAGOMAN_HOME", "~/.local/share/dragoman")).expanduser().resolve()

if DATABASE_URL:
    DATABASES = {"default": services.postgresql_database(DATABASE_URL)}
    _secrets = data_folder.environment_secrets()
    data_folder.require_secrets(_secrets)
else:
    DATABASES = {"default": services.sqlite_database(DRAGOMAN_HOME / data_folder.DATABASE_FILE)}
    _secrets = data_folder.stored_secrets(DRAGOMAN_HOME) | data_folder.environment_secrets()

SECRET_KEY = _secrets["SECRET_KEY"]
ENCRYPTION_KEYS = data_folder.encryption_keys(_secrets["ENCRYPTION_KEYS"])

# Addresses

PUBLIC_URL = env.origin("PUBLIC_URL")
TRUSTED_PROXIES = env.networks("TRUSTED_PROXIES")
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *env.words("ALLOWED_HOSTS")]
if PUBLIC_URL:
    _public = urlsplit(PUBLIC_URL)
    ALLOWED_HOSTS.append(split_domain_port(_public.netloc)[0])
    CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc}"]
if PUBLIC_URL.startswith("https://"):
    SESSION_COOKIE_SECURE = True
    CSRF_COOKIE_SECURE = True
    SECURE_SSL_REDIRECT = True
    SECURE_SSL_HOST = _public.netloc
    SECURE_HSTS_SECONDS = env.number("HSTS_SECONDS", 30 * 24 * 3600, least=0)
    SECURE_HSTS_INCLUDE_SUBDOMAINS = True
    SECURE_HSTS_PRELOAD = True

# Outbound calls

OUTBOUND_PROXY = env.proxy_url("OUTBOUND_PROXY")
OUTBOUND_NO_PROXY = env.hosts("OUTBOUND_NO_PROXY")
OUTBOUND_PROXY_CHECKS_ADDRESSES = env.flag("OUTBOUND_PROXY_CHECKS_ADDRESSES")
OUTBOUND_CA_FILE = env.certificates_file("OUTBOUND_CA_FILE")
GOOGLE_IDENTITY_ACCOUNTS = env.words("GOOGLE_IDENTITY_ACCOUNTS")
GCE_METADATA_HOST = env.text("GCE_METADATA_HOST", "metadata.google.internal")

# Monitoring

METRICS_TOKEN = env.text("METRICS_TOKEN")
OTEL_SERVICE_NAME = env.text("OTEL_SERVICE_NAME", "dragoman")
OTEL_ENDPOINT = env.text("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or env.text(
    "OTEL_EXPORTER_OTLP_ENDPOINT",
)
if env.text("OTEL_SDK_DISABLED").lower() == "true":  # OpenTelemetry takes any other value as false
    OTEL_ENDPOINT = ""

# Limits

LIMIT_REQUEST_BYTES = env.number("LIMIT_REQUEST_BYTES", 16 * MIB)
LIMIT_REPLY_BYTES = env.number("LIMIT_REPLY_BYTES", 32 * MIB)
LIMIT_CARD_BYTES = env.number("LIMIT_CARD_BYTES", MIB)
LIMIT_TOOL_LIST_BYTES = env.number("LIMIT_TOOL_LIST_BYTES", 4 * MIB)
LIMIT_BUNDLE_BYTES = env.number("LIMIT_BUNDLE_BYTES", 4 * MIB)
LIMIT_NESTING = env.number("LIMIT_NESTING", 64)
LIMIT_STEPS = env.number("LIMIT_STEPS", 500)
LIMIT_LOOP_ITEMS = env.number("LIMIT_LOOP_ITEMS", 10_000)
LIMIT_HOPS = env.number("LIMIT_HOPS", 8)
LIMIT_RUN_BYTES = env.number("LIMIT_RUN_BYTES", 256 * MIB)
LIMIT_KEPT_EVENTS = env.number("LIMIT_KEPT_EVENTS", 10_000)
MCP_WAIT_SECONDS = env.number("MCP_WAIT_SECONDS", 50)  # many clients and proxies give up on a call after 60
BYTES_IN_FLIGHT = env.number("BYTES_IN_FLIGHT", 24 * MIB)
TEMPLATE_FUEL = env.number("TEMPLATE_FUEL", 10_000_000)
CHAT_WAIT_SECONDS = env.number("CHAT_WAIT_SECONDS", 240)  # many clients and proxies give up after 300
DATA_UPLOAD_MAX_MEMORY_SIZE = LIMIT_REQUEST_BYTES

# Workers

WORKER_RUNS = env.number("WORKER_RUNS", 1200 if REDIS_URL else 250)
LEASE_SECONDS = env.number("LEASE_SECONDS", 15.0, least=0.1)
PYTHON_RECIPES = env.text("PYTHON_RECIPES")
HEALTH_CHECK_SECONDS = env.number("HEALTH_CHECK_SECONDS", 300)
REST_AFTER_FAILURES = env.number("REST_AFTER_FAILURES", 5, least=0)

CELERY_APP = "config.celery.app"
CELERY_BROKER_URL = REDIS_URL
CELERY_IMPORTS = ["dragoman.server.celery_worker"]
CELERY_TASK_DEFAULT_QUEUE = "dragoman"
CELERY_TASK_IGNORE_RESULT = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BROKER_CHANNEL_ERROR_RETRY = True  # an error reply, such as READONLY or OOM, would end the worker
# The database says which runs are due, so a lost message costs only the time to the next sweep, and none is tracked.
CELERY_BROKER_TRANSPORT_OPTIONS = {"socket_timeout": 5, "socket_connect_timeout": 2, "ack_emulation": False}
CELERY_WORKER_PREFETCH_MULTIPLIER = 0  # WORKER_RUNS limits the work, and leases share it out
# This affects only tasks that are acknowledged late, and there are none. Left unset, it warns at each reconnection.
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = True
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_REDIRECT_STDOUTS = False

# Django

INSTALLED_APPS = [
    "dragoman.admin",
    "dragoman.cli",
    "dragoman.erasure",
    "unfold.apps.BasicAppConfig",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "rest_framework",
    "django_filters",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "accounts",
    "audit",
    "registry",
    "workflows",
    "hosted",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "dragoman.admin.repeats.RepeatMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "dragoman.admin.time_zones.TimeZoneMiddleware",
    "dragoman.admin.middleware.AccountMiddleware",
]
ROOT_URLCONF = "config.urls"
# The wheel has the templates inside the package, and a checkout has them at its top.
_templates = BASE_DIR / "dragoman" / "templates"
if not _templates.is_dir():
    _templates = BASE_DIR / "templates"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_templates],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    },
]
STATIC_URL = "/static/"
SERVESTATIC_USE_FINDERS = True  # so that there is no collectstatic step
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False

EMAIL_URL = env.url("EMAIL_URL", *environ.Env.EMAIL_SCHEMES, default="dummymail://")
globals().update(environ.Env.email_url_config(EMAIL_URL))
DEFAULT_FROM_EMAIL = env.text("DEFAULT_FROM_EMAIL", "dragoman@localhost")
EMAIL_TIMEOUT = 10
