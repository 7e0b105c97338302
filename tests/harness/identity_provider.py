"""A real OpenID Connect provider. It is at `localhost`, which a browser takes for another site than 127.0.0.1."""

import json
import tempfile
import uuid
from pathlib import Path

from tests.harness.peers import node_modules_of
from tests.harness.services import Process, free_port, program


class IdentityProvider:
    def __init__(self, dragoman_url):
        port = free_port()
        self.settings = {
            "OIDC_ISSUER": f"http://localhost:{port}",
            "OIDC_CLIENT_ID": "dragoman",
            "OIDC_CLIENT_SECRET": uuid.uuid4().hex,
        }
        client = {
            "client_id": self.settings["OIDC_CLIENT_ID"],
            "client_secret": self.settings["OIDC_CLIENT_SECRET"],
            "redirect_uris": [f"{dragoman_url}/admin/login/oidc/callback/"],
        }
        self.people = {}
        self.folder = tempfile.TemporaryDirectory(prefix="dragoman-people-")
        self.file = Path(self.folder.name) / "people.json"
        self.file.write_text("{}")
        library = node_modules_of("oidc-provider") / "oidc-provider" / "lib" / "index.js"
        script = Path(__file__).with_suffix(".cjs")
        self.process = Process([program("node"), script, library, port, self.file, json.dumps(client)], port)

    def set(self, subject, **claims):
        """Add a person, or change some of their claims."""
        self.people[subject] = self.people.get(subject, {"email_verified": True}) | claims
        self.file.write_text(json.dumps(self.people))

    def close(self):
        self.process.kill()
        self.folder.cleanup()
