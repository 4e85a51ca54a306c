"""A real PACS of the tests' own."""

import json
import os
import subprocess
from io import BytesIO

import httpx
from pydicom import dcmread

from tests.support.programs import require
from tests.support.waiting import free_port, is_listening, wait_for

DICOMWEB = {"Plugins": ["/usr/share/orthanc/plugins/libOrthancDicomWeb.so"], "DicomWeb": {"Enable": True}}


class Orthanc:
    """`modalities` maps AE titles to ports on loopback; other keyword arguments go into its configuration."""

    def __init__(self, folder, modalities=None, lua=None, **configuration):
        self._program = require("Orthanc")
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self.port, self._http_port = free_port(), free_port()
        self.address = f"ORTHANC@127.0.0.1:{self.port}"
        self.web = f"http://127.0.0.1:{self._http_port}/dicom-web"  # with DICOMWEB in its configuration
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{self._http_port}", timeout=60, trust_env=False)
        (folder / "script.lua").write_text(lua or "")
        defaults = {
            "StorageDirectory": str(folder / "storage"),
            "IndexDirectory": str(folder / "storage"),
            "HttpPort": self._http_port,
            "RemoteAccessAllowed": False,
            "DicomAet": "ORTHANC",
            "DicomPort": self.port,
            "DicomModalities": {title: [title, "127.0.0.1", port] for title, port in (modalities or {}).items()},
            "LuaScripts": [str(folder / "script.lua")],
        }
        (folder / "orthanc.json").write_text(json.dumps(defaults | configuration))

    def __enter__(self):
        with (self._folder / "log").open("a") as log:
            command, environment = [self._program, self._folder / "orthanc.json"], os.environ | {"TCP_NODELAY": "1"}
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        wait_for(lambda: self.process.poll() is not None or (is_listening(self._http_port) and is_listening(self.port)))
        assert self.process.poll() is None, (self._folder / "log").read_text()
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.kill()
        self.process.wait()

    def upload(self, file):
        """Takes a file's bytes, and returns Orthanc's ids for it."""
        return self.http.post("/instances", content=file).raise_for_status().json()

    def instances(self, study_id=None):
        listed = self.http.get(f"/studies/{study_id}/instances" if study_id else "/instances?expand").json()
        return [dcmread(BytesIO(self.http.get(f"/instances/{each['ID']}/file").content)) for each in listed]
