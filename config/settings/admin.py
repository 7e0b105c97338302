"""The admin."""

ADMIN_MIDDLEWARE = ["config.admin.requests.AccountMiddleware"]
LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
UNFOLD = {
    "SITE_TITLE": "Dragoman",
    "SITE_HEADER": "Dragoman",
    "SITE_SYMBOL": "hub",
    "SITE_URL": None,
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": "/static/dragoman/icon.svg"}],
    "SITE_DROPDOWN": "config.admin.navigation.accounts",
    "SIDEBAR": {"navigation": "config.admin.navigation.sidebar"},
    "LOGIN": {"form": "config.admin.signing_in.SignInForm"},
    "STYLES": ["/static/dragoman/base.css"],
    "SCRIPTS": ["/static/dragoman/base.js"],
}
