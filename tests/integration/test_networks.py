"""The integer networks: the same bits on every path, and close to the floats that they were made from."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from torch.nn import functional as F

from pipeline.field import find_field
from pipeline.networks.designs import DESIGNS, LANDMARKS, LESIONS, STEPS, ZERO
from pipeline.networks.fitted import WEIGHTS
from pipeline.networks.illumination import flatten_illumination
from pipeline.networks.integer import LARGEST_WEIGHT, IntegerLayer
from pipeline.networks.runner import DescriberRunner, Runner, load_segmenter
from pipeline.networks.segmenter import Segmenter
from tests.support.photos import retina
from training.float_network import FloatRunner
from training.quantise import observe, quantise

CPU = torch.device("cpu")
EYE = retina(512)
FIELD = find_field(EYE)
VIEW = FIELD.view(EYE, FIELD.to_square(256), (256, 256))
NOISE = np.random.default_rng(0).integers(0, 2, (64, 96, 3), np.uint8) * 255  # the largest sums
each_design = pytest.mark.parametrize("design", DESIGNS, ids=lambda design: design.name)


def as_on_a_gpu(design):
    runner = Runner(design, CPU, load_segmenter(design, IntegerLayer))
    runner.batch = 8
    return runner


def assert_same(outputs, expected):
    for output, wanted in zip(outputs, expected, strict=True):
        assert np.array_equal(output[0], wanted[0]) and np.array_equal(output[1], wanted[1])


@each_design
def test_the_layers_of_a_gpu_give_the_bits_of_the_cpus_in_any_company(design):
    views = [flatten_illumination(VIEW, design), NOISE, flatten_illumination(VIEW[::-1], design)]
    assert_same(as_on_a_gpu(design)(views), Runner(design, CPU)(views))


def test_an_inexact_convolution_changes_no_bit(monkeypatch):
    views, exact = [flatten_illumination(VIEW, LESIONS)], F.conv2d
    expected = Runner(LESIONS, CPU)(views)
    monkeypatch.setattr(F, "conv2d", lambda *arguments: exact(*arguments) + 0.3)
    assert_same(as_on_a_gpu(LESIONS)(views), expected)


@each_design
def test_no_shipped_weight_can_overflow_avx2(design):
    kernels = [each for each in load_file(WEIGHTS / f"{design.name}.safetensors").values() if each.ndim == 4]
    assert max(np.abs(each.astype(int)).max() for each in kernels) == LARGEST_WEIGHT


@each_design
def test_the_shipped_integers_are_those_of_the_trained_floats(design):
    view = np.dstack([VIEW[..., 1]] * 3) if design.keeps_level else VIEW
    [(maps, _)], [(floats, _)] = Runner(design, CPU)([flatten_illumination(view, design)]), FloatRunner(design)([view])
    assert np.std(maps - floats) < 0.08 * floats.std()


def test_quantising_anew_keeps_a_networks_output():
    trained, network = FloatRunner(LANDMARKS), Segmenter(LANDMARKS, IntegerLayer)
    [(floats, float_classes)] = trained([VIEW])
    network.load_state_dict(quantise(trained.network.cpu(), observe(trained, [VIEW, VIEW[:, ::-1]])), assign=True)
    [(maps, classes)] = Runner(LANDMARKS, CPU, network)([flatten_illumination(VIEW, LANDMARKS)])
    assert np.std(maps - floats) < 0.02 * floats.std()
    assert classes == pytest.approx(float_classes, abs=0.2)


def test_flattening_cancels_exposure_and_keeps_a_spot():
    view = np.full((128, 128, 3), (200, 120, 80), np.uint8)
    view[:, :32], view[60:63, 80:83] = 0, (100, 60, 40)
    bright, dim = (flatten_illumination(each, LESIONS).astype(int) - ZERO for each in (view, view // 2))
    assert not bright[:, :32].any() and np.abs(bright[100:]).max() <= 1
    assert bright[61, 81, 1] == pytest.approx(STEPS * -60 * 8 / (120 + 400 / 12 + 8), abs=1)
    assert dim[61, 81] == pytest.approx(bright[61, 81], rel=0.1)


@each_design
def test_no_tensor_is_left_behind_on_another_device(design):
    maps, classes = Runner(design, torch.device("meta")).forward([VIEW] * 3)
    assert (maps.device.type, maps.shape[:2], classes.shape) == ("meta", (3, design.maps), (3, design.classes))


def test_a_batch_shrinks_when_memory_runs_out(monkeypatch):
    runner = as_on_a_gpu(LANDMARKS)
    views = [np.roll(NOISE, shift, axis=1) for shift in range(5)]
    expected, forward = runner(views), runner.forward

    def small_memory(views):
        if len(views) > 2:
            raise torch.OutOfMemoryError
        return forward(views)

    monkeypatch.setattr(runner, "forward", small_memory)
    assert_same(runner(views), expected)
    assert runner.batch == 2


def test_loading_and_running_them_leaves_torchs_compiler_unloaded():
    script = (
        "import sys; from pipeline.analyser import Analyser; Analyser('cpu').warm_up();"
        "sys.exit(', '.join({'sympy', 'torch._dynamo'} & sys.modules.keys()) or None)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_gpus_description_is_the_cpus_in_any_company():
    views, on_a_gpu = [VIEW, VIEW[::-1], VIEW // 2], DescriberRunner(CPU, torch.float64)
    on_a_gpu.batch = 8
    assert np.array(on_a_gpu(views)) == pytest.approx(np.array(DescriberRunner(CPU)(views)), abs=1e-3)
