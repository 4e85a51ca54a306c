import socket

import pytest

from daemon.dimse.tls import tls_context
from daemon.exceptions import Problem
from daemon.settings import load_settings
from db.models import Delivery, Image
from tests.support.certificates import Authority
from tests.support.daemon import Daemon
from tests.support.pacs import Pacs
from tests.support.standin import photo


def test_both_directions_demand_a_certificate_from_the_sites_authority(tmp_path):
    site, other = Authority(tmp_path / "site"), Authority(tmp_path / "other")
    certificate, key = site.issue("fundusd")
    pacs = Pacs(tls=site.context(True, site.issue("pacs")))
    forged = Pacs(tls=site.context(True, other.issue("forged")), ae_title="FORGED")
    misnamed = Pacs(tls=site.context(True, site.issue("misnamed", "127.0.0.2")), ae_title="MISNAMED")
    settings = {"tls_certificate": certificate, "tls_key": key, "tls_ca": site.certificate, "outputs": ["sr"]}
    destinations = [each.address for each in (pacs, forged, misnamed)]
    with pacs, forged, misnamed, Daemon(tmp_path, destinations=destinations, **settings) as daemon:
        assert daemon.push(photo()) == [None]
        for identity in (None, other.issue("stranger")):
            assert daemon.push(photo(), tls_args=(site.context(False, identity), "127.0.0.1")) == [None]
        assert daemon.count(Image) == 0

        with socket.create_connection(("127.0.0.1", daemon.port)) as stalled:
            stalled.sendall(b"\x16\x03")  # half a handshake must not hold up the next sender
            camera = site.context(False, site.issue("camera")), "127.0.0.1"
            assert daemon.push(photo(side=600), photo(), tls_args=camera) == [0, 0]
        daemon.wait_for(lambda: len(pacs.stored) == 2 and daemon.count(Delivery, Delivery.error.like("TLS %")) == 4)
        assert not forged.offered and not misnamed.offered


def test_a_key_that_does_not_fit_is_one_clear_line(tmp_path):
    site = Authority(tmp_path)
    settings = load_settings(tls_certificate=site.issue("a")[0], tls_key=site.issue("b")[1], tls_ca=site.certificate)
    with pytest.raises(Problem, match="Cannot use tls_certificate and tls_key"):
        tls_context(settings, server=True)
