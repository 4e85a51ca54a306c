from datetime import UTC, datetime, timedelta

from sqlalchemy import select

from daemon.runtime.cores import usable_cores, usable_memory
from daemon.workers.base import Allocation
from daemon.workers.devices import plan_backlog
from db.models import IS_CURRENT, Image, Run, StoredResult, Visit
from db.terms import Priority, State
from pipeline.fingerprint import fingerprint
from tests.support.daemon import Daemon
from tests.support.pacs import Pacs
from tests.support.standin import photo


def window(hours_from_now):
    start = datetime.now(UTC) + timedelta(hours=hours_from_now)
    return f"{start:%H:%M}-{start + timedelta(hours=2):%H:%M}"


def fingerprints(daemon):
    current = select(StoredResult.fingerprint).where(IS_CURRENT).order_by(StoredResult.image_id)
    return [each for (each,) in daemon.rows(current)]


def test_an_upgrade_is_caught_up_at_night_and_only_a_material_difference_is_reported(tmp_path):
    same = photo(130, "2023-01-01", PatientID="SAME")
    moved = photo(130, "2023-01-01", PatientID="MOVED", behaviour="drift")
    prior, live = (photo(130, day, PatientID="LIVE", behaviour="drift") for day in ("2023-01-01", "2025-01-01"))
    settings = {"nightly": True, "nightly_window": window(6), "time_zone": "UTC", "outputs": ["sr"]}
    with (
        Pacs() as pacs,
        Daemon(tmp_path, env={"STANDIN_VERSION": "1"}, destinations=[pacs.address], **settings) as daemon,
    ):
        daemon.push(same, moved, prior)
        daemon.wait_idle()
        daemon.stop()

        daemon.env = {"STANDIN_VERSION": "2", "STANDIN_SHIFT": "20"}
        daemon.start().push(live)
        daemon.wait_idle()
        assert fingerprints(daemon) == ["1", "1", "2", "2"]  # by day, only what the live image needs
        latest = select(Visit.change, Visit.change_deg).join(Visit.result).filter_by(image_id=4)
        assert daemon.rows(latest) == [("stable", 0)]
        [report] = pacs.objects(about=live)
        assert prior.SOPInstanceUID in {each.value for each in report.iterall() if each.VR == "UI"}
        daemon.stop()

        daemon.settings["nightly_window"] = window(-1)
        daemon.start().wait_for(lambda: set(fingerprints(daemon)) == {"2"})
        daemon.wait_idle()
        assert (daemon.count(StoredResult), len(pacs.objects(about=same))) == (7, 1)
        first, correction = pacs.objects(about=moved)
        named = correction.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
        assert named.ReferencedSOPInstanceUID == first.SOPInstanceUID != correction.SOPInstanceUID


def test_an_upgrade_of_the_lesions_keeps_the_arcades_but_for_a_photo_whose_side_was_changed(tmp_path):
    kept, refiled = (photo(130, PatientID=name, behaviour="drift") for name in ("KEPT", "REFILED"))
    current = select(StoredResult.angle_deg, StoredResult.side, StoredResult.suspected.is_not(None)).where(IS_CURRENT)
    with Daemon(tmp_path, env={"STANDIN_VERSION": "anatomy1-a"}) as daemon:
        daemon.push(kept, refiled)
        daemon.wait_idle()
        daemon.stop()
        assert daemon.cli("image", "move", refiled.SOPInstanceUID, "--eye", "R", "--yes").returncode == 0

        daemon.env = {"STANDIN_VERSION": "anatomy1-b", "STANDIN_SHIFT": "20"}
        daemon.start().cli("reprocess", "--all", "--force")
        daemon.wait_idle()
        assert fingerprints(daemon) == ["anatomy1-b"] * 2
        assert daemon.rows(current.order_by(StoredResult.image_id)) == [(130, "L", True), (150, "R", True)]
        daemon.push(photo(130, "2026-01-01", PatientID="KEPT"))
        daemon.wait_idle()
        assert daemon.rows(select(Visit.change).join(Visit.result).filter_by(image_id=3)) == [("stable",)]


def test_the_command_counts_chooses_and_waits(tmp_path):
    with Daemon(tmp_path, workers=None) as daemon:
        daemon.push(photo(day="2023-01-01"), photo(day="2025-01-01"), photo(day="2025-01-01", PatientID="P2"))
        daemon.wait_idle()
        assert daemon.cli("reprocess", "--all", "--dry-run").stdout == "Would reprocess 3 images of 2 patients.\n"
        assert (daemon.count(Run), daemon.workers("backlog")) == (3, [])
        done = daemon.cli("reprocess", "--patient", "P1", "--since", "2024-01-01")
        assert done.stdout == "Reprocessed 1 image of 1 patient.\n"
        again = select(Image.id, Run.state).join(Run).where(Run.priority == Priority.BACKLOG)
        assert daemon.rows(again) == [(2, State.DONE)]
        has_room = plan_backlog([Allocation()], usable_cores(), usable_memory())
        assert ("Worker backlog-1 takes" in daemon.log) == bool(has_room)
        for arguments, message in [([], "Choose images"), (["--patient", "P9"], "No patient has the ID 'P9'")]:
            refused = daemon.cli("reprocess", *arguments)
            assert refused.returncode == 1 and message in refused.stderr

    assert daemon.cli("reprocess", "--patient", "P2").returncode == 0  # with no daemon, and so the real pipeline
    assert fingerprints(daemon) == ["standin-1", "standin-1", fingerprint()]
