"""The seeded fuzz run: damaged input for each parser of ours, which must read or refuse it within a cap."""

import multiprocessing
import random
import re
import resource
import signal
import socket
import struct
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC
from unittest import mock

import psutil

from daemon.analysis.decoding.files import decode
from daemon.dicom.header import read_header
from daemon.dicom.parsing import encode
from daemon.dicomweb.multipart import BodyReader
from daemon.exceptions import BadFile, Problem
from daemon.ingest.intake import Arrival, Intake
from daemon.ingest.manifest.entries import Faults, read_entries
from daemon.ingest.manifest.table import read_table
from daemon.runtime.database import open_database
from daemon.runtime.logs import start_logging
from daemon.runtime.store import Store
from daemon.settings import load_settings
from db.terms import Origin
from tests.support import expanding
from tests.support.daemon import ROOT
from tests.support.filing import rejection_note
from tests.support.photos import photo_dataset, retina
from tests.support.variants import VARIANTS, saved
from tests.support.wire import association_request, command, data_of, fragment

MOST_CPU_SECONDS, MOST_BYTES = 2, 500 * 10**6  # for one input, which gets that time again for every 250 kB
PHOTO = retina(48)
EXTREMES = [b"\0\0", b"\xff\xff", b"\xff\x7f", b"\xff" * 4, b"\0\0\0\x80", b"\xfe\xff\x00\xe0", b"SQ", b"UN", b"\\"]
EXTREMES += [b'"', b"\n", b"-1", b"99999999", b"nan", b"1e999", b"\x1b$B", b"\xff\xd9", b"%", b"[", b"@"]


def mutate(data, chance):
    """A few edits, most of them near the front, where the lengths and sizes are."""
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 4])):
        at = chance.randrange(min(len(data), chance.choice([1400, len(data)])) + 1)
        extreme, length = chance.choice(EXTREMES), chance.choice([1, 2, 4, 8, 64])
        match chance.choices(["byte", "extreme", "insert", "delete", "repeat", "cut"], [5, 5, 1, 1, 1, 1])[0]:
            case "byte":
                data[at : at + 1] = chance.randbytes(1)
            case "extreme":
                data[at : at + len(extreme)] = extreme
            case "insert":
                data[at:at] = extreme
            case "delete":
                del data[at : at + length]
            case "repeat":
                data[at:at] = data[at : at + length] * chance.choice([1, 10, 20_000])
            case "cut":
                del data[at:]
    return bytes(data)


def _dicom_files():
    return [make(PHOTO) for make in VARIANTS.values()]


def pictures(folder):
    plain = [saved(PHOTO, name) for name in ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "PPM")]
    return [*_dicom_files(), *plain * 3, expanding.FILES["items read on first use"]()], decode


def headers(folder):
    dated = photo_dataset(PHOTO, TimezoneOffsetFromUTC="+0100", PatientName="Muñoz^Inés", IssuerOfPatientID="EAST")
    return [*_dicom_files(), *[encode(dated)] * 20], lambda data: read_header(data, UTC)


def intake(folder):
    """With the comparison of copies under one UID, and rejection notes."""
    settings = load_settings(data_dir=folder / "data", min_free_mb=0)
    taker, datasets = Intake(settings, open_database(settings, create=True)), [photo_dataset(PHOTO) for _ in range(50)]
    seeds = [encode(each) for dataset in datasets for each in (dataset, rejection_note(dataset))]
    return seeds, lambda data: taker.take_bytes(data, Arrival(Origin.PUSHED, "CAMERA", "127.0.0.1"))


def manifests(folder):
    def read(data):
        (path := folder / "manifest.csv").write_bytes(data)
        read_entries(read_table(path, {}), folder, "", None, Faults())

    (folder / "a.jpg").touch()
    table = 'file,patient id,date,eye,birth date\na.jpg,007,2024-03-01,L,1960-05-05\n"a.jpg",8,13/02/2024 9:30,OD,\n'
    return [table.encode(), f"Clinic;;\n\n{table}".replace(",", ";").encode()], read


def settings_files(folder):
    def read(data):
        (path := folder / "fundusd.toml").write_bytes(data)
        load_settings(path)

    lines = re.findall(r"^#?(\w+ = .*\n)", (ROOT / "deploy/fundusd.toml").read_text(), re.MULTILINE)
    return [line.encode() for line in [*lines, 'data_dir = "~/fundusd"']], read


def multipart_bodies(folder):
    def read(data):
        reader = BodyReader('multipart/related; type="application/dicom"; boundary=cut', store, lambda part: None)
        try:
            reader.write(data)
            reader.finish()
        finally:
            reader.close()

    (store := Store(load_settings(data_dir=folder, min_free_mb=0))).prepare()
    part = b"--cut\r\nContent-Type: application/dicom\r\n\r\n" + encode(photo_dataset(PHOTO[:8, :8].copy())) + b"\r\n"
    return [part * 2 + b"--cut--"], read


PARSERS = {each.__name__: each for each in (pictures, headers, intake, manifests, settings_files, multipart_bodies)}


def fuzz(name, folder, seed, count):
    """How each input ended, and the longest CPU time. After a failure, its input is in folder/input."""
    (folder := folder / name).mkdir()
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    (child := context.Process(target=_feed, args=(name, folder, seed, count, theirs))).start()
    child.join()
    why = {-signal.SIGPROF: "took too long", 1: "raised an unforeseen error"}.get(child.exitcode, "crashed the process")
    assert child.exitcode == 0, f"{folder / 'input'} {why}"
    return ours.recv()


def _feed(name, folder, seed, count, results):
    start_logging("error")
    chance, outcomes, longest = random.Random(seed), Counter(), 0
    with mock.patch("uuid.uuid4", lambda: mock.Mock(int=chance.getrandbits(127))):  # the UIDs follow the seed too
        seeds, read = PARSERS[name](folder)
    for data in seeds[:60]:  # whatever is imported or allocated once is no input's cost
        with suppress(BadFile, Problem):
            read(data)
    cap = psutil.Process().memory_info().vms + MOST_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for _ in range(count):
        (folder / "input").write_bytes(data := mutate(chance.choice(seeds), chance))
        signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS * (1 + len(data) / 250_000))
        started = time.process_time()
        try:
            read(data)
            outcomes["read"] += 1
        except BadFile, Problem:
            outcomes["refused"] += 1
        longest = max(longest, time.process_time() - started)
    signal.setitimer(signal.ITIMER_PROF, 0)
    results.send((outcomes, longest))


def fuzz_listener(daemon, seed, count):
    """Damaged conversations. The daemon must close each, stay small, and take the next image."""
    chance, outcomes, process = random.Random(seed), Counter(), psutil.Process(daemon.process.pid)
    threads, memory = process.num_threads(), process.memory_info().rss
    dataset = photo_dataset(PHOTO[:8, :8].copy(), SOPInstanceUID="2.25.1")
    release = struct.pack(">BxL4x", 5, 4)
    for _ in range(count):
        pieces = [association_request(), command("2.25.1"), fragment(data_of(dataset), last=True), release]
        at = chance.randrange(3)
        pieces[at] = mutate(pieces[at], chance)
        answers = b""
        with socket.create_connection(("127.0.0.1", daemon.port), 60) as peer, suppress(ConnectionError):
            peer.sendall(pieces[0])
            if at:
                answers = peer.recv(2**16)
            peer.sendall(b"".join(pieces[1:]))
            with suppress(OSError):
                peer.shutdown(socket.SHUT_WR)
            while chunk := peer.recv(2**16):
                answers += chunk
        outcomes["associated" if answers.startswith(b"\2") else "refused"] += 1
    daemon.wait_for(lambda: not list((daemon.data_dir / "incoming").iterdir()), 60)
    daemon.wait_for(lambda: process.num_threads() < threads + 30, 60)
    assert process.memory_info().rss - memory < MOST_BYTES
    assert daemon.push(photo_dataset(PHOTO)) == [0]
    assert "Internal error" not in daemon.log and "A connection from" not in daemon.log
    return outcomes
