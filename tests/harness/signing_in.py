"""Signing in to the admin over HTTP, as a browser without scripts would."""

import base64
import re
import time

import httpx
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP


def app_code(key, steps_ahead=0):
    """What an authenticator app shows for a key."""
    return TOTP(base64.b32decode(key), 6, SHA1(), 30).generate(time.time() + 30 * steps_ahead).decode()


class Visitor(httpx.Client):
    def __init__(self, url):
        super().__init__(base_url=url, trust_env=False, timeout=60, follow_redirects=True)

    def submit(self, address, **fields):
        if "csrftoken" not in self.cookies:
            self.get("/admin/login/")
        return self.post(address, data=fields | {"csrfmiddlewaretoken": self.cookies["csrftoken"]})

    def use_password(self, email, password, **fields):
        return self.submit("/admin/login/", username=email, password=password, **fields)

    def use_provider(self, subject, **fields):
        leaving = self.submit("/admin/login/oidc/", **fields)
        page = self.get(leaving.headers["Refresh"].partition("url=")[2])
        return self.post(page.url, data={"who": subject}) if "/interaction/" in page.url.path else page

    def add_app(self, password):
        """Return the app's key and the recovery codes."""
        page = self.get("/admin/security/app/add/")
        page = self.submit(page.url, password=password)
        key = re.search(r'id="key">(\w+)', page.text)[1]
        page = self.submit(page.url, code=app_code(key))
        return key, re.search(r'id="codes">([^<]+)', page.text)[1].split()

    def role_in(self, slug):
        """None for someone who cannot open the account."""
        page = self.get(f"/admin/@{slug}/security/")
        found = re.search(r'id="current-account">[^<]*</strong><small>(\w+)', page.text)
        return found[1] if found and page.is_success else None
