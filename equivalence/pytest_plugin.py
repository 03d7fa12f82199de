"""Adds --retape-device and the retape_gpu marker. TensorFlow loads only for a marked test."""

import pytest

from equivalence import DEVICE_VARIABLE
from equivalence.options import DEVICES


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("retape").addoption(
        "--retape-device",
        choices=DEVICES,
        help="where assert_equivalent runs; gpu fails without one (default: auto)",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "retape_gpu: needs a GPU that TensorFlow can use")
    if device := config.getoption("retape_device"):
        environment = pytest.MonkeyPatch()
        environment.setenv(DEVICE_VARIABLE, device)
        config.add_cleanup(environment.undo)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("retape_gpu") is None:
        return
    device = item.config.getoption("retape_device")
    if device == "cpu":
        pytest.skip("needs a GPU, and --retape-device is cpu")
    from equivalence.probe import devices

    if not devices.has_gpu():
        reason = f"needs a GPU: {devices.why_no_gpu()}"
        if device == "gpu":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
