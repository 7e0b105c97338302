"""The secrets of a company's network, for the search in `test_secrets`: the proxy's, keys, and people's tokens."""

import tempfile
import time
import uuid
from contextlib import ExitStack, closing

from joserfc import jwt
from joserfc.jwk import ECKey, RSAKey

from tests.harness.agents import Agent
from tests.harness.network import Authority, Squid
from tests.harness.rpc import Rpc
from tests.harness.servers import Http


def inner_line(pem):
    return pem.splitlines()[2]


class CompanyNetwork(ExitStack):
    """One server is the issuer, the token server and a stand-in for Google's metadata server."""

    def __init__(self):
        super().__init__()
        authority = Authority()
        self.client_pem = authority.client_secret("acme.test")
        self.assertion_pem = RSAKey.generate_key(2048).as_pem(private=True).decode()
        self.key = ECKey.generate_key(auto_kid=True)
        self.identity = self.enter_context(closing(Http(self.respond)))
        self.agent = self.enter_context(closing(Agent(self.refuse, tls=authority.server_context())))
        self.proxy = self.enter_context(closing(Squid([])))
        authority_file = self.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
        authority.cert_pem.write_to_path(authority_file.name)

        self.persons_token = self.sign(aud="desk", sub="ann")
        self.attached_token = self.sign(aud=self.agent.url, sub="service")
        self.secrets = {
            "proxy": "xy-s3cret",
            "any private key": "PRIVATE KEY-----",
            "client key": inner_line(self.client_pem),
            "assertion key": inner_line(self.assertion_pem),
            "exchange secret": uuid.uuid4().hex,
            "person's token": self.persons_token.rpartition(".")[2],
            "exchanged token": uuid.uuid4().hex,
            "attached token": self.attached_token.rpartition(".")[2],
        }
        self.settings = {
            "OUTBOUND_PROXY": self.proxy.url,
            "OUTBOUND_CA_FILE": authority_file.name,
            "GCE_METADATA_HOST": f"127.0.0.1:{self.identity.port}",
            "GOOGLE_IDENTITY_ACCOUNTS": "acme",
        }

    def sign(self, **claims):
        claims |= {"iss": self.identity.url, "exp": int(time.time()) + 3600}
        return jwt.encode({"alg": "ES256", "kid": self.key.kid}, claims, self.key)

    def respond(self, request):
        if request.path.startswith("/computeMetadata/"):
            return self.attached_token.encode()
        if request.path == "/token":
            return {"access_token": self.secrets["exchanged token"]}
        if request.path == "/broken-token":
            echo = f"{request.headers} {request.body.decode()}"
            return 400, {"error": echo, "error_description": echo}
        return {"jwks_uri": self.identity.url, "keys": [self.key.as_dict(private=False)]}

    def refuse(self, message):
        return 403, {"error": {"message": str(self.agent.requests[-1].headers)}}

    def bundle(self):
        client = {"token_url": f"{self.identity.url}/token", "client_id": "us"}
        exchange = client | {"type": "token_exchange", "secret": self.secrets["exchange secret"]}
        credentials = {
            "certificate": {"type": "client_certificate", "secret": self.client_pem},
            "assertion": client | {"type": "oauth2", "auth_method": "private_key_jwt", "secret": self.assertion_pem},
            "attached": {"type": "google_attached_identity"},
            "exchange": exchange,
            "refused_exchange": exchange | {"token_url": f"{self.identity.url}/broken-token"},
        }
        steps = [{"id": name, "agent": name, "text": "hi", "on_error": "skip"} for name in credentials]
        oidc = {"issuer": self.identity.url, "audience": "desk"}
        return {
            "credentials": credentials,
            "agents": {name: {"card": self.agent.url, "credential": name} for name in credentials},
            "workflows": {"desk": {"steps": [*steps, {"id": "wait", "ask": {"message": "{{ steps }}"}}]}},
            "hosted": {"desk": {"skills": ["desk"], "oidc": oidc, "callers": {"ann": {"subject": "ann"}}}},
        }

    def use(self, url):
        """Leaves a run waiting, so that its caller's token is in the database."""
        asked = Rpc(f"{url}/a2a/acme/desk", self.persons_token).send("hi")
        assert asked["status"]["state"] == "TASK_STATE_INPUT_REQUIRED"
        received = "".join(str(request.headers) for request in self.agent.requests)
        assert self.secrets["exchanged token"] in received and self.attached_token in received
        assert self.persons_token not in received
        self.proxy.wait_for(f"POST {self.identity.url}/token")
        return str(asked)
