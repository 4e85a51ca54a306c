"""The pipeline's entry: a batch of photos in, a result for each out."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from itertools import batched
from typing import TYPE_CHECKING, Protocol

import cv2
import numpy as np

from pipeline import geometry, kinds
from pipeline.appearance import read_appearance
from pipeline.arcade.clarity import check_clarity
from pipeline.arcade.measure import frame_of, locate, measure_arcade
from pipeline.arrays import Mask, Pixels, Values
from pipeline.field import restore_aspect
from pipeline.landmarks import landmark_views, look_closer, read_landmarks
from pipeline.networks.designs import ANGIOGRAMS, LANDMARKS, LESIONS, VESSELS, Design
from pipeline.networks.fitted import fitted
from pipeline.networks.illumination import flatten_illumination
from pipeline.photo import Photo
from pipeline.results import Result
from pipeline.retinopathy.evidence import working_view
from pipeline.retinopathy.measure import add_attention, add_retinopathy
from pipeline.retinopathy.readability import read_macula
from pipeline.retinopathy.reading import Reading
from pipeline.scene import Scene
from pipeline.survey import Survey
from pipeline.terms import Kind, Method, Options, Status
from pipeline.vessels import frame
from pipeline.vessels.frame import VesselMaps
from pipeline.vessels.masks import whole_field_masks
from pipeline.vessels.measure import add_vessels

if TYPE_CHECKING:
    from pipeline.papers.arcade import PublishedArcade

_MOST_AT_ONCE = 16  # photos whose maps are in memory together
_STAGES = "landmarks", "vessels", "arcade", "lesions", "regions"


class Networks(Protocol):
    def segment(self, design: Design, flattened: Sequence[Pixels]) -> list[tuple[Values, Values]]: ...

    def describe(self, views: Sequence[Pixels]) -> list[Values]: ...


class Analyser:
    """`device` None means CUDA where there is one; `threads` None means torch's choice. Given `networks` that run
    elsewhere, it does not load torch."""

    def __init__(self, device: str | None = None, threads: int | None = None, networks: Networks | None = None) -> None:
        if networks is None:
            from pipeline.networks.runner import LocalNetworks

            networks = LocalNetworks(device, threads)
            threads = networks.threads
        self.networks, self._device, self._threads = networks, device, threads or 1
        cv2.setNumThreads(1)  # photos run side by side instead
        self._pool = ThreadPoolExecutor(threads, "analyse")

    @cached_property
    def _published(self) -> PublishedArcade:
        from pipeline.networks.runner import choose_device
        from pipeline.papers.arcade import PublishedArcade

        return PublishedArcade(choose_device(self._device))

    def warm_up(self) -> None:
        """Compiles the loops and the kernels, so that the first real photo is as quick as the rest."""
        from skimage.data import retina

        pixels = retina()
        self.analyse([Photo(pixels, geometry.size_of(pixels))], Options())

    def analyse(self, photos: Sequence[Photo], options: Options) -> list[Result]:
        """A photo's result does not depend on the others in the batch."""
        groups = batched(photos, _MOST_AT_ONCE, strict=False)
        return [result for group in groups for result in self._analyse(group, options)]

    def _analyse(self, photos: Sequence[Photo], options: Options) -> list[Result]:
        spans: dict[str, list[float]] = {name: [] for name in _STAGES}

        @contextmanager
        def stage(name: str) -> Iterator[None]:
            began = time.perf_counter()
            yield
            spans[name].append(time.perf_counter() - began)

        results = {i: refusal for i, photo in enumerate(photos) if (refusal := kinds.refuse_small(photo.size))}
        scenes: dict[int, Scene] = {}
        with stage("landmarks"):
            waiting = [i for i in range(len(photos)) if i not in results]
            for i, (scene, result) in zip(waiting, self.survey([photos[i] for i in waiting]), strict=True):
                results[i] = result
                if scene:
                    scenes[i] = scene
        with stage("vessels"):
            colour = [i for i in scenes if results[i].kind is Kind.COLOUR and not results[i].survey]
            maps = dict(zip(colour, self.read_vessels([scenes[i] for i in colour]), strict=True))
        anatomy = stage("arcade")(self._anatomy)
        measuring = {i: self._pool.submit(anatomy, scenes[i], results[i], maps[i], options) for i in colour}
        if len(measuring) >= self._threads:  # otherwise the lesion network takes the threads that are left
            wait(measuring.values())
        with stage("lesions"):
            readings = self.read_lesions([(scene, results[i].kind or Kind.COLOUR) for i, scene in scenes.items()])
        results |= {i: each.result() for i, each in measuring.items()}

        def finish(pair: tuple[int, Reading]) -> Result:
            i, reading = pair
            published = options.method is Method.REGION_GROWING and i in maps
            vessels = _vessels_in(reading, maps[i]) if published else None
            survey = Survey.from_json(stored) if (stored := results[i].survey) else None
            macula = survey.macula if survey else read_macula(reading.scene, reading.kind, None)
            result = add_retinopathy(results[i], reading, macula, options, vessels)
            if survey and survey.hazy and result.retinopathy and not result.retinopathy.suspected:
                result = replace(result, retinopathy=None)  # haze can show disease, and cannot rule it out
            return add_attention(result, macula)

        with stage("regions"):
            results |= zip(scenes, self._each(finish, zip(scenes, readings, strict=True)), strict=True)
        results |= {i: add_attention(result) for i, result in results.items() if i not in scenes}
        seconds = {name: sum(each) / len(photos) for name, each in spans.items()}
        return [replace(results[i], seconds=seconds) for i in range(len(photos))]

    def _each[Item, Outcome](self, work: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
        return list(self._pool.map(work, items))

    def _segment(self, design: Design, views: Sequence[Pixels]) -> list[tuple[Values, Values]]:
        return self.networks.segment(design, [flatten_illumination(view, design) for view in views]) if views else []

    def survey(self, photos: Sequence[Photo]) -> list[tuple[Scene | None, Result]]:
        """Each photo's field, kind and landmarks. There is no scene where the result is already final."""
        restored = self._each(lambda photo: restore_aspect(photo.pixels), photos)
        photos = [replace(photo, pixels=pixels) for photo, (pixels, _) in zip(photos, restored, strict=True)]
        fields = [field for _, field in restored]
        views = self._each(lambda pair: landmark_views(pair[0].pixels, pair[1]), zip(photos, fields, strict=True))
        network = partial(self._segment, LANDMARKS)
        outputs = iter(network([view for i, pair in enumerate(views) for view in pair if not photos[i].earlier]))
        descriptions = self.networks.describe([upright for upright, _ in views])
        surveyed: list[tuple[Scene | None, Result]] = []
        for photo, field, (upright, _), description in zip(photos, fields, views, descriptions, strict=True):
            if photo.earlier and photo.earlier.survey:
                landmarks = Survey.from_json(photo.earlier.survey).landmarks
                surveyed.append((Scene(photo, field, landmarks, description), replace(photo.earlier, retinopathy=None)))
                continue
            scene = Scene(photo, field, read_landmarks([next(outputs), next(outputs)], field), description)
            kind = kinds.kind_or_refusal(scene, read_appearance(description, fitted("kinds")), upright)
            if isinstance(kind, Result):
                surveyed.append((None, replace(kind, size=photo.size, eye=photo.eye)))
                continue
            if kind is Kind.COLOUR:
                scene = replace(scene, landmarks=look_closer(photo.pixels, field, scene.landmarks, network))
            surveyed.append((scene, locate(scene, kind)))
        return surveyed

    def read_vessels(self, scenes: Sequence[Scene]) -> list[VesselMaps]:
        views = self._each(lambda scene: scene.view(frame_of(scene), frame.SIZE), scenes)
        outputs = zip(self._segment(VESSELS, views), views, strict=True)
        return self._each(lambda pair: frame.read_vessels(pair[0][0], pair[1]), outputs)

    def read_lesions(self, scenes: Sequence[tuple[Scene, Kind]]) -> list[Reading]:
        views = self._each(lambda pair: working_view(*pair), scenes)
        readings = {}
        for design, colour in ((LESIONS, True), (ANGIOGRAMS, False)):
            chosen = [i for i, (_, kind) in enumerate(scenes) if (kind is Kind.COLOUR) == colour]
            for i, (logits, _) in zip(chosen, self._segment(design, [views[i][0] for i in chosen]), strict=True):
                readings[i] = Reading(*scenes[i], *views[i], logits)
        return [readings[i] for i in range(len(scenes))]

    def _anatomy(self, scene: Scene, located: Result, maps: VesselMaps, options: Options) -> Result:
        """All that a colour photo's vessels tell."""
        if haze := check_clarity(maps):
            result = Result(Status.UNGRADABLE, haze, Kind.COLOUR, scene.photo.size, scene.photo.eye, located.disc)
        else:
            result = add_vessels(scene, self._arcade(scene, located, maps, options.method), maps)
            if options.vessel_masks:
                result = replace(result, vessel_masks=whole_field_masks(scene, partial(self._segment, VESSELS)))
        survey = Survey(scene.landmarks, read_macula(scene, Kind.COLOUR, maps), bool(haze))
        return replace(result, survey=survey.to_json())

    def _arcade(self, scene: Scene, located: Result, maps: VesselMaps, method: Method) -> Result:
        if method not in (Method.SPLINE, Method.JACOBI):
            return measure_arcade(scene, located, maps)
        model = self._published.fit(method, scene.photo.pixels, scene.field, scene.photo.size)
        return measure_arcade(scene, located, maps, {method.value: model} if model else {})


def _vessels_in(reading: Reading, maps: VesselMaps) -> Mask:
    to_view = geometry.compose(reading.to_view, geometry.invert(frame_of(reading.scene)))
    return np.asarray(cv2.warpAffine(maps.vessel, to_view, geometry.size_of(reading.view)) > 0.3)
