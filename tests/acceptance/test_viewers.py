"""OHIF opens what we send, and draws it in the right place."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from daemon.analysis.decoding.files import preview
from daemon.analysis.result import Analysis
from daemon.dicom.parsing import encode
from daemon.review import filing
from pipeline.results import Result
from pipeline.terms import Attention, Eye, Kind, Region, Status
from tests.support.ohif import ohif
from tests.support.photos import photo_dataset
from tests.support.reports import Clinic
from tests.support.results import measured_result
from tests.support.waiting import wait_for

SIZE = (333, 301)
PIXELS = np.full((*SIZE[::-1], 3), (120, 40, 20), np.uint8)
RESULT = measured_result(SIZE)
BLURRED = Result(Status.UNGRADABLE, "It is blurred.", Kind.COLOUR, SIZE, Eye.RIGHT, attention=Attention.RETAKE)

VIEWPORT = """const {cornerstoneViewportService: viewports, viewportGridService: grid} = services;
const viewport = viewports.getCornerstoneViewport(grid.getActiveViewportId());
if (!viewport?.getImageData?.()) return;
viewport.render();  // the first report that OHIF opens is drawn only at the next redraw
"""
DRAWING = f"""{VIEWPORT}
const all = selector => [...viewport.element.querySelectorAll(`.svg-layer ${{selector}}`)];
const inImage = (x, y) => viewport.getImageData().imageData.worldToIndex(viewport.canvasToWorld([x, y])).slice(0, 2);
return all('polyline').length > 2 && {{
    lines: all('polyline').map(line => [...line.points].map(point => inImage(point.x, point.y))),
    marks: all('circle').map(circle => inImage(circle.cx.baseVal.value, circle.cy.baseVal.value)),
    words: all('tspan').map(span => span.textContent),
}}"""
SETTLED = f"""{VIEWPORT}
return new Promise(resolve => {{
    viewport.element.addEventListener('CORNERSTONE_IMAGE_RENDERED', () => requestIdleCallback(() => resolve(true)));
    setTimeout(resolve, 5000, false);
}})"""
ON_SCREEN = f"""{VIEWPORT}
const corner = viewport.element.getBoundingClientRect(), image = viewport.getImageData().imageData;
return arguments[0].map(point => viewport.worldToCanvas(image.indexToWorld([...point, 0])))
    .map(([x, y]) => [Math.round(x + corner.x), Math.round(y + corner.y)])"""


@pytest.fixture
def database_url():
    """What the objects hold does not depend on the database."""


def test_ohif_draws_the_angle_and_the_lesions(settings, database, tmp_path):
    clinic, study = Clinic(settings, database), {"StudyInstanceUID": "1.2.9"}
    photos = [
        photo_dataset(PIXELS, PixelSpacing=[0.04, 0.04], **study),
        photo_dataset(PIXELS, ImageLaterality="R", **study),
    ]
    clinic.analyse(clinic.push(source=encode(photos[0])), pixels=PIXELS)
    first = clinic.write()
    clinic.analyse(clinic.push(source=encode(photos[1])), analysis=Analysis(BLURRED, preview(PIXELS)))
    second = clinic.write()
    mistake = clinic.analyse(clinic.push(PIXELS, PatientID="P2", **study), analysis=Analysis(BLURRED))
    clinic.write()
    with clinic.deciding(mistake) as (session, image):
        filing.withdraw(session, image, "Kim")
    notice = clinic.write().sr

    with ohif(tmp_path / "profile", map(clinic.save, [*photos, *first, *second, notice])) as viewer:
        viewer.until(SETTLED)  # OHIF throws if a viewport is replaced while its first picture loads
        viewer.show(second.sr)
        drawn = viewer.until(DRAWING)
        assert "Arcade angle: 128.40 deg" in drawn["words"]
        legs = [RESULT.arcade.superior_crossing, RESULT.disc, RESULT.arcade.inferior_crossing]
        assert [line for line in drawn["lines"] if len(line) == 3 and np.allclose(line, legs, atol=1)]
        exudates = np.array([[200, 126], [213, 150]])
        assert np.linalg.norm(exudates[:, None] - drawn["marks"], axis=2).min(axis=1).max() < 1
        names = "return services.displaySetService.getActiveDisplaySets().map(set => set.SeriesDescription)"
        assert "fundusd report" not in viewer.until(names), "only the newest version of a series is offered"

        viewer.show(notice)
        viewer.until("return document.body.innerText.includes('Photo 3 was withdrawn')")

        def is_tinted_blue():
            """At each hard exudate, and not between them."""
            points = viewer.until(ON_SCREEN, [*exudates.tolist(), [206, 137]])
            screen = Image.open(BytesIO(viewer.browser.get_screenshot_as_png()))
            return [screen.getpixel(tuple(point))[2] > 60 for point in points] == [True, True, False]

        assert RESULT.retinopathy.regions[Region.HARD_EXUDATE].count == len(exudates)
        viewer.show(first.segmentation)
        segments = "return services.segmentationService.getSegmentations()[0]?.segments"
        labels = [each["label"] for each in viewer.until(segments).values()]
        assert labels == ["Microaneurysms", "Haemorrhages", "Hard exudates"]
        wait_for(is_tinted_blue, 60)

        viewer.show(first.overlay)
        viewer.until(f"{VIEWPORT} return viewport.getImageData().dimensions[0] == arguments[0]", first.overlay.Columns)
        viewer.show(second.pdf)
        viewer.until("return document.querySelector('object[type=\"application/pdf\"]')")
        assert viewer.errors == []
