"""A company's network on loopback: a certificate authority, and Squid as its egress proxy."""

import os
import shutil
import ssl
import tempfile
from pathlib import Path

import trustme

from tests.harness.services import Process, eventually, free_port, program


class Authority(trustme.CA):
    @property
    def text(self):
        return self.cert_pem.bytes().decode()

    def server_context(self, *names, clients=None):
        """For a server with these names. With `clients`, it needs a client certificate from that authority."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.issue_cert("127.0.0.1", *names).configure_cert(context)
        if clients:
            clients.configure_trust(context)
            context.verify_mode = ssl.CERT_REQUIRED
        return context

    def client_secret(self, name, **options):
        """A private key and its certificates, as a credential takes them."""
        return self.issue_cert(name, **options).private_key_and_cert_chain_pem.bytes().decode()


class Squid:
    """It wants a password, and knows `names` as loopback. It refuses every other name without looking it up."""

    LOGIN = "dragoman:pr%40xy-s3cret"

    def __init__(self, names, rules=""):
        self.port = free_port()
        self.url = f"http://{self.LOGIN}@127.0.0.1:{self.port}"
        self.folder = Path(tempfile.mkdtemp(prefix="dragoman-squid-"))
        self.folder.chmod(0o777)
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost {' '.join(names)}\n")
        (self.folder / "passwords").write_text("dragoman:$apr1$saltsalt$.dzU5Vr2ESE7O3yOz7D2k/\n")
        (self.folder / "squid.conf").write_text(f"""
            http_port 127.0.0.1:{self.port}
            visible_hostname localhost
            hosts_file {self.folder}/hosts
            pid_filename none
            pinger_enable off
            cache_log /dev/null
            logformat requests %rm %ru
            access_log stdio:{self.folder}/requests requests
            auth_param basic program {program("basic_ncsa_auth", "/usr/lib/squid")} {self.folder}/passwords
            acl signed_in proxy_auth REQUIRED
            acl known dstdomain -n 127.0.0.1 localhost {" ".join(names)}
            http_access deny !signed_in
            http_access deny !known
            {rules}
            http_access allow all
        """)
        user = {"user": "nobody"} if os.geteuid() == 0 else {}
        command = [program("squid"), "-N", "-d1", "-n", f"test{self.port}", "-f", self.folder / "squid.conf"]
        self.process = Process(command, self.port, cwd=self.folder, **user)

    def wait_for(self, request):
        """Wait until the log has this method and target. Squid logs a tunnel when it closes."""
        log = self.folder / "requests"
        eventually(lambda: request in log.read_text().splitlines(), what=request)

    def close(self):
        self.process.kill()
        shutil.rmtree(self.folder, ignore_errors=True)
