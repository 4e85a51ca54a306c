"""A real HTTPS proxy, set up as docs/web.md says."""

import hashlib
import re
import subprocess
from base64 import b64encode
from contextlib import contextmanager
from pathlib import Path

from tests.support.certificates import Authority
from tests.support.programs import require
from tests.support.waiting import free_port, is_listening, wait_for

_DOCUMENTED = re.search(r"```nginx\n(.*?)```", (Path(__file__).parents[2] / "docs/web.md").read_text(), re.DOTALL)
_FOLDERS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextmanager
def nginx(folder, http_port, passwords):
    """Yields its port."""
    port, (certificate, key) = free_port(), Authority(folder).issue("proxy")
    hashed = {name: b64encode(hashlib.sha1(each.encode()).digest()).decode() for name, each in passwords.items()}
    (folder / "passwords").write_text("".join(f"{name}:{{SHA}}{each}\n" for name, each in hashed.items()))
    location = _DOCUMENTED[1].replace("8112", str(http_port)).replace("/etc/nginx", str(folder))
    (folder / "nginx.conf").write_text(
        f"""daemon off; master_process off; pid {folder}/pid; events {{}}
        http {{
            access_log off; {" ".join(f"{each}_temp_path {folder};" for each in _FOLDERS)}
            server {{
                listen 127.0.0.1:{port} ssl; ssl_certificate {certificate}; ssl_certificate_key {key};
                {location}
            }}
        }}"""
    )
    with subprocess.Popen([require("nginx"), "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf"]) as process:
        try:
            wait_for(lambda: is_listening(port), 30, "nginx")
            yield port
        finally:
            process.terminate()
