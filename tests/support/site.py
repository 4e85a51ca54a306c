"""The web application without the daemon around it, and a small clinic to show in it."""

import html
import re

import simplejpeg
from sqlalchemy import select

from daemon.runtime.health import Monitor
from daemon.runtime.store import Store
from daemon.web.access import TOKEN_FILE
from daemon.web.app import create_app
from db import users
from db.models import Image, Patient, StoredResult
from db.roles import Role
from pipeline.results import Retinopathy
from pipeline.terms import Attention, Region
from tests.support.histories import add_image, add_result
from tests.support.photos import retina
from tests.support.results import lesions
from tests.support.standin import compare

TOKEN = "a-token-for-the-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
PREVIEW = simplejpeg.encode_jpeg(retina(512))
MARKUP = '<img src=x onerror="document.title=1">'


def add_user(database, name, role):
    """Returns the headers of their requests."""
    with database.write() as session:
        return {"Authorization": f"Bearer {users.add(session, name, Role(role), 'test')}"}


def site(settings, database):
    """TOKEN is its shared token."""
    store = Store(settings)
    store.prepare()
    (settings.data_dir / TOKEN_FILE).write_text(TOKEN)
    return create_app(settings, database, Monitor(database, store), "one", compare)


def findings(radius):
    """Fields of a result. Healthy at 0; otherwise with exudates of this share of the width, and urgent past 0.03."""
    spots = {
        Region.MICROANEURYSM: [(0.55, 0.6, 0.003), (0.62, 0.33, 0.003)],
        Region.HAEMORRHAGE: [(0.7, 0.62, radius / 2)],
        Region.HARD_EXUDATE: [(0.64, 0.5, radius)],
    }
    regions = {region: lesions((512, 512), each if radius else []) for region, each in spots.items()}
    grade = 3 if radius > 0.03 else 2 if radius else 0
    attention, reason = {
        0: (Attention.NONE, "No sign of retinopathy."),
        2: (Attention.REVIEW, "Signs of moderate retinopathy."),
        3: (Attention.URGENT, "Signs of severe retinopathy."),
    }[grade]
    found = Retinopathy(bool(radius), 0.9 if radius else 0.1, regions, grade, False)
    return {"retinopathy": found, "attention": attention, "attention_reason": reason}


def add_shot(database, patient, day, angle, radius=0, name="Simulated^Patient", **more):
    """With a picture. Returns the image's id."""
    more |= findings(radius) if angle else {}
    image_id = add_image(database, patient, day, side=more.get("side", "L"), name=name, **more.pop("image", {}))
    add_result(database, image_id, angle, preview=PREVIEW, **more)
    return image_id


def words(response):
    """The text of a page's main part."""
    main = re.search("<main>(.*)</main>", response.text, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", main)).split())


def fill_clinic(database):
    """P1's left eye narrows, P2 has retinopathy, P3's last photo is a stranger's, and the rest are well."""

    def add(patient, name, day, angle, radius=0, **more):
        add_shot(database, patient, day, angle, radius, name, **more)

    for year, left, right in [(2021, 131.2, 126.0), (2022, 130.1, 127.3), (2023, 127.9, 125.4), (2025, 121.4, 126.6)]:
        study = {"study_uid": f"1.2.{year}"}
        add("P1", "Müller^José", f"{year}-03-04", left, image=study)
        add("P1", "Müller^José", f"{year}-03-04", right, side="R", image=study)
    add("P1", "Müller^José", "2024-05-06", None)
    for day, radius in [("2024-01-10", 0), ("2024-07-10", 0.012), ("2025-02-10", 0.02)]:
        add("P2", "O'Brien^Anna", day, 118.0 + 50 * radius, radius)
    add("P3", "van der Berg^Anna", "2023-01-01", 140.0)
    add("P3", "van der Berg^Anna", "2024-01-01", 112.0, person=2)
    add("0004711", "山田^太郎", "2024-01-01", 125.0)
    add(MARKUP, MARKUP, "2024-01-01", 125.0, image={"issuer": MARKUP, "device": MARKUP, "sender": MARKUP})
    add_image(database, "P1", "2025-06-01", name="Müller^José")


def patient_path(database, identifier):
    with database.read() as session:
        return f"/patients/{session.scalar(select(Patient.id).where(Patient.identifier == identifier))}"


def image_path(database, angle):
    """Of the latest image with this angle."""
    with database.read() as session:
        query = select(Image.id).join(StoredResult).where(StoredResult.angle_deg == angle).order_by(Image.id.desc())
        return f"/images/{session.scalar(query)}"
