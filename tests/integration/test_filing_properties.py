"""After any order of events, the histories are those of an archive that was sent only the final, true facts."""

import os
import shutil
from collections import ChainMap
from dataclasses import dataclass, field
from datetime import date
from itertools import count

import hypothesis
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test
from sqlalchemy import select, text

from daemon.review import filing
from daemon.runtime.database import open_database
from daemon.settings import load_settings
from db import decisions, identity
from db.models import Image, WorkItem
from db.persons import Details
from db.terms import Act
from tests.support.filing import Archive, rejection_note
from tests.support.standin import photo

PEOPLE = {"A": ("Abel^Ann", 1950), "B": ("Brandt^Bob", 1960), "C": ("Costa^Cy", 1970), "SHARED": ("Dunn^Di", 1980)}
IDS = st.sampled_from("ABC")
"""SHARED is never merged or erased, and keeps its first photo: strangers' photos under it are always in doubt."""
FACTS = {"patient": IDS, "side": st.sampled_from("LR"), "year": st.integers(2019, 2024)}
CHANGES = st.one_of(st.fixed_dictionaries({name: values}) for name, values in FACTS.items()) | st.fixed_dictionaries(
    FACTS
)
ANY = st.integers(0, 99)
VIEWS = ("visit_measures", "eye_trends", "lesion_measures", "image_measures")


@dataclass
class Photo:
    number: int
    angle: int
    person: int
    header: dict
    is_stranger: bool = False
    revision: int = 0
    moves: list = field(default_factory=list)
    settled: str | None = None
    withdrawn: bool = False

    def dataset(self, facts=None):
        is_stranger = facts["patient"] is None if facts else self.is_stranger
        facts = (facts or self.header) | ({"patient": "SHARED"} if is_stranger else {})
        name, born = ("Stranger^Sam", 1910 + self.number) if is_stranger else PEOPLE[facts["patient"]]
        return photo(
            self.angle,
            person=self.person,
            side=16,
            **{f"{level}InstanceUID": f"1.{at}.{self.number}" for at, level in enumerate(("SOP", "Series", "Study"))},
            AcquisitionDateTime=f"{facts['year']}030109{self.number:02}00",
            ImageLaterality=facts["side"],
            InstanceNumber=self.revision,
            PatientID=facts["patient"],
            PatientName=name,
            PatientBirthDate=f"{born}0101",
        )


def contents(archive, view):
    """Every column but the row ids."""
    with archive.database.read() as session:
        rows = session.execute(text(f"SELECT * FROM {view}")).mappings().all()
    return sorted(({name: value for name, value in row.items() if not name.endswith("_key")} for row in rows), key=str)


class Events(RuleBasedStateMachine):
    def __init__(self, new_archive):
        super().__init__()
        self.new_archive = new_archive
        self.archive = new_archive()
        self.photos, self.merged, self.numbers = [], {}, count(1)
        self.anchor = Photo(0, 130, 1, {"patient": "SHARED", "side": "L", "year": 2020})
        self.archive.push(self.anchor.dataset())

    def truth(self, shot):
        stated = {"patient": shot.settled} if shot.is_stranger else {}
        facts = dict(ChainMap(*reversed(shot.moves), stated, shot.header))
        return facts | {"patient": self.kept(facts["patient"])}

    def kept(self, patient):
        return self.merged.get(patient, patient)

    def pick(self, number, photos=None):
        photos = photos or self.photos
        return photos[number % len(photos)]

    def known(self, patient):
        """As a clerk would make sure before typing its ID."""
        with self.archive.database.write() as session:
            if not identity.find(session, patient, ""):
                name, born = PEOPLE[patient]
                identity.enrol(session, patient, "", Details([name], date(born, 1, 1)))
        return self.kept(patient)

    def doubted(self):
        return [shot for shot in self.photos if self.truth(shot)["patient"] is None]

    @initialize(headers=st.lists(st.fixed_dictionaries(FACTS), min_size=4, max_size=4))
    def begin(self, headers):
        for number, header in enumerate(headers):
            self.push(header, 130 - 4 * number, 1, "plain")
        self.archive.work()

    @rule(
        header=st.fixed_dictionaries(FACTS),
        angle=st.sampled_from([130, 128, 115]),
        person=st.sampled_from([1, 1, 2]),
        how=st.sampled_from(["plain", "stranger", "rejected before"]),
    )
    def push(self, header, angle, person, how):
        shot = Photo(next(self.numbers), angle, person, header)
        if how == "stranger":
            shot.is_stranger, shot.header = True, header | {"patient": "SHARED"}
        if how == "rejected before":
            shot.withdrawn = True
            self.archive.push(rejection_note(shot.dataset()))
        self.archive.push(shot.dataset())
        self.photos.append(shot)

    @precondition(lambda self: self.photos)
    @rule(number=ANY, changes=CHANGES, stale_copy_follows=st.booleans())
    def correct(self, number, changes, stale_copy_follows):
        shot = self.pick(number)
        stale = shot.dataset()
        self.archive.push(stale)
        news = {name for name, value in changes.items() if value != shot.header[name]}
        shot.header, shot.revision = shot.header | changes, shot.revision + 1
        shot.moves = [rest for move in shot.moves if (rest := {k: v for k, v in move.items() if k not in news})]
        shot.is_stranger &= "patient" not in news
        self.archive.push(shot.dataset())
        if stale_copy_follows:
            self.archive.push(stale, sender="CAMERA")

    @precondition(lambda self: self.photos)
    @rule(number=ANY, changes=CHANGES)
    def move(self, number, changes):
        shot = self.pick(number)
        changes = changes | ({"patient": self.known(changes["patient"])} if "patient" in changes else {})
        if changes.items() - self.truth(shot).items():
            day = date(changes["year"], 3, 1) if "year" in changes else None
            self.archive.decide(filing.move, shot.dataset(), changes.get("patient"), side=changes.get("side"), day=day)
            shot.moves.append(changes)

    @precondition(lambda self: any(shot.moves for shot in self.photos))
    @rule(number=ANY)
    def undo_move(self, number):
        shot = self.pick(number, [each for each in self.photos if each.moves])
        with self.archive.database.write() as session:
            moves = decisions.standing(session, self.archive.image(shot.dataset(), session).id, Act.MOVE)
            filing.undo(session, moves[-1], "tester")
        shot.moves.pop()

    @precondition(doubted)
    @rule(number=ANY, patient=st.sampled_from(list(PEOPLE)))
    def settle(self, number, patient):
        shot = self.pick(number, self.doubted())
        shot.settled = self.known(patient)
        self.archive.decide(filing.settle, shot.dataset(), patient)

    @precondition(lambda self: self.photos)
    @rule(number=ANY, by_note=st.booleans())
    def withdraw_or_restore(self, number, by_note):
        shot = self.pick(number)
        if by_note and not shot.withdrawn:
            self.archive.push(rejection_note(shot.dataset(shot.header)))
        else:
            self.archive.decide(filing.restore if shot.withdrawn else filing.withdraw, shot.dataset())
        shot.withdrawn = not shot.withdrawn

    @rule(duplicate=IDS, kept=IDS)
    def merge_or_part(self, duplicate, kept):
        if duplicate in self.merged:
            self.archive.unmerge(duplicate)
            del self.merged[duplicate]
        elif self.known(duplicate) != (kept := self.known(kept)):
            self.archive.merge(duplicate, kept)
            self.merged = {alias: kept if to == duplicate else to for alias, to in self.merged.items()}
            self.merged[duplicate] = kept

    @rule(patient=IDS)
    def erase_patient(self, patient):
        patient = self.known(patient)
        ids = {each for each in PEOPLE if self.kept(each) == patient}
        assert self.archive.erase(patient).is_complete
        self.photos = [shot for shot in self.photos if self.truth(shot)["patient"] != patient]
        for shot in self.photos:
            if shot.header["patient"] in ids:
                shot.header = shot.header | {"patient": self.truth(shot)["patient"]}
            shot.settled = None if shot.settled in ids else shot.settled
            for move in shot.moves:
                if move.get("patient") in ids:
                    del move["patient"]
        self.merged = {alias: to for alias, to in self.merged.items() if to != patient}
        assert self.archive.holds(*(PEOPLE[each][0] for each in ids)) == []

    @precondition(lambda self: self.photos)
    @rule(number=ANY)
    def erase_image(self, number):
        self.photos.remove(shot := self.pick(number))
        self.archive.erase_image(shot.dataset())

    @rule(most=st.integers(0, 9), again=st.booleans(), refresh=st.booleans())
    def work_a_little(self, most, again, refresh):
        if again:
            self.archive.reprocess()
        self.archive.analyse(most)
        if refresh:
            self.archive.refresh()

    def teardown(self):
        fresh = self.new_archive()
        try:
            fresh.push(*(shot.dataset(self.truth(shot)) for shot in [self.anchor, *self.photos] if not shot.withdrawn))
            for archive in (self.archive, fresh):
                archive.work()
            for view in VIEWS:
                assert contents(self.archive, view) == contents(fresh, view)
            self.check_worklist(fresh)
            hashes = {sha256 for (sha256,) in self.archive.rows(select(Image.sha256))}
            assert {path.stem for path in self.archive.store.files()} == hashes
        finally:
            for archive in (self.archive, fresh):
                archive.database.close()
                shutil.rmtree(archive.settings.data_dir)

    def check_worklist(self, fresh):
        """It may hold more, since only a person clears a finding; but nothing under the wrong eye."""
        eyes = """SELECT p.identifier, w.side, w.concern FROM work_items w JOIN images i ON i.id = w.image_id
                  JOIN patients p ON p.id = i.patient_id"""
        assert set(self.archive.rows(eyes)) >= set(fresh.rows(eyes))
        items = self.archive.rows(
            select(WorkItem.concern, Image.sop_instance_uid, WorkItem.side, Image.stated_side, Image.withdrawn).join(
                Image
            )
        )
        assert all(listed == filed and not withdrawn for *_, listed, filed, withdrawn in items)
        doubted = {shot.dataset().SOPInstanceUID for shot in self.doubted() if not shot.withdrawn}
        assert {uid for concern, uid, *_ in items if concern == "identity"} == doubted


def test_the_histories_follow_from_the_final_facts_alone(tmp_path):
    """FILING_EXAMPLES=500 searches further."""
    open_database(load_settings(data_dir=tmp_path / "empty"), create=True).close()
    folders = (tmp_path / str(number) for number in count())

    def new_archive():
        folder = next(folders)
        folder.mkdir()
        shutil.copy(tmp_path / "empty/fundusd.sqlite", folder)
        settings = load_settings(data_dir=folder, min_free_mb=16)
        return Archive(settings, open_database(settings))

    budget = hypothesis.settings(
        max_examples=int(os.environ.get("FILING_EXAMPLES", 8)),
        stateful_step_count=25,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    run_state_machine_as_test(lambda: Events(new_archive), settings=budget)
