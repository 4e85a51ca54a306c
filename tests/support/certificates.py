"""A certificate authority for one test."""

import ssl
import subprocess

from tests.support.programs import require


class Authority:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self.certificate, self._key = self._make("authority", "-addext", "keyUsage=keyCertSign")

    def issue(self, name, address="127.0.0.1"):
        """The paths of a certificate and its key."""
        extensions = ["-addext", f"subjectAltName=IP:{address}", "-addext", "basicConstraints=CA:FALSE"]
        return self._make(name, "-CA", self.certificate, "-CAkey", self._key, *extensions)

    def context(self, server, identity=None):
        """Trusts this authority, demands the peer's certificate, and shows `identity`."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(self.certificate)
        if identity:
            context.load_cert_chain(*identity)
        return context

    def _make(self, name, *options):
        certificate, key = self._folder / f"{name}.pem", self._folder / f"{name}.key"
        command = [require("openssl"), "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command += ["-subj", f"/CN={name}", "-days", "2", "-out", certificate, "-keyout", key, *options]
        subprocess.run(command, check=True, capture_output=True)
        return certificate, key
