"""DICOM TLS. Each side shows a certificate that the site's authority signed."""

import ssl

from daemon.exceptions import Problem
from daemon.settings import Settings


def tls_context(settings: Settings, server: bool) -> ssl.SSLContext:
    if settings.tls_certificate is None:
        raise Problem("TLS needs tls_certificate, tls_key and tls_ca")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_mode = ssl.CERT_REQUIRED
    try:
        context.load_cert_chain(settings.tls_certificate, settings.tls_key, password="")  # never prompt
    except OSError as error:
        raise Problem(f"Cannot use tls_certificate and tls_key (PEM, no password): {error.strerror}") from None
    try:
        context.load_verify_locations(settings.tls_ca)
    except OSError as error:
        raise Problem(f"Cannot use tls_ca (PEM): {error.strerror}") from None
    return context
