"""Settings of the admin."""

CSRF_FAILURE_VIEW = "dragoman.admin.resending.csrf_failure"
UNFOLD = {
    "SITE_TITLE": "Dragoman",
    "SITE_HEADER": "Dragoman",
    "SITE_SYMBOL": "hub",
    "SITE_URL": None,
    "SITE_FAVICONS": [
        {"rel": "icon", "type": "image/svg+xml", "href": "/static/dragoman/icon.svg"},
    ],
    "STYLES": [f"/static/dragoman/{name}.css" for name in ("colors", "base", "phone", "frame")],
    "SCRIPTS": ["/static/dragoman/base.js", "/static/dragoman/time-zone.js"],
}
