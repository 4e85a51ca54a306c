"""How the settings name other nodes."""

import pytest

from daemon.exceptions import Problem
from daemon.settings import load_settings

TLS = {"tls_certificate": "a", "tls_key": "b", "tls_ca": "c"}


@pytest.mark.parametrize("scheme", ["tls://", "TLS://", " Tls:// "])
def test_tls_in_any_case_is_tls(scheme):
    settings = load_settings(destinations=[f"{scheme}PACS@pacs:2762"], query_source=f"{scheme}PACS@pacs:2762", **TLS)
    assert str(settings.destinations[0]) == str(settings.query_source) == "tls://PACS@pacs:2762"
    with pytest.raises(Problem, match="needs tls_certificate"):
        load_settings(destinations=[f"{scheme}PACS@pacs:2762", "https://archive/dicom-web"], tls_ca="c")


@pytest.mark.parametrize("slip", ["tls:/", "tls:", "tls//", "tsl://", "ssl://", "dicom://", "tls://tls://"])
def test_a_mistyped_scheme_is_never_part_of_a_title(slip):
    for setting in (
        {"destinations": [f"{slip}A@pacs:2762"]},
        {"destinations": [{"ae_title": f"{slip}A", "host": "pacs", "port": 2762}]},
        {"query_source": f"{slip}A@pacs:2762"},
        {"allowed_senders": [f"{slip}A@192.0.2.1"]},
    ):
        with pytest.raises(Problem, match="that is a scheme"):
            load_settings(**setting, **TLS)


def test_credentials_are_taken_out_of_an_address(monkeypatch):
    monkeypatch.setenv("FUNDUSD_QUERY_SOURCE", "HTTPS://ann:s%2Fecret@archive:8443/dicom-web/")
    settings = load_settings(destinations=[{"url": "https://archive/a", "name": "A", "token": "secret"}], tls_ca="c")
    source = settings.query_source
    assert (str(source), source.ae_title) == ("https://archive:8443/dicom-web", "archive:8443")
    assert (source.username, source.password.get_secret_value()) == ("ann", "s/ecret")
    assert settings.destinations[0].ae_title == "A" and "secret" not in repr(settings)
    assert "s/ecret" not in repr(settings)


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("http://ann:secret@archive/dicom-web", "needs an https://"),
        ("htps://ann:secret@archive/dicom-web", "write AE@HOST:PORT"),
        ("htps://ann:secret@archive:443", "that is a scheme"),
        ("https://ann:secret/1@archive/dicom-web", "percent-encoded"),
        ("https://ann:123/secret@archive/dicom-web", "percent-encoded"),
        ("https://archive/dicom-web?key=secret", "write https://"),
        ("https:/archive", "write https://"),
        ("https://secret@archive", "go together"),
        ({"url": "https://archive", "token": "secret", "token_file": "/t"}, "only one"),
        ({"url": "https://archive", "tokn": "secret"}, "tokn"),
    ],
)
def test_a_wrong_address_is_refused_and_not_quoted(address, message):
    with pytest.raises(Problem, match=message) as raised:
        load_settings(destinations=[address])
    assert "secret" not in str(raised.value)
