"""Sweeps over several devices and hosts, in real processes. 27 members divide among none."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from systems import assert_close

JOB = Path(__file__).parent / "scripts" / "job.py"


def launch(folder, devices, *cluster):
    output = folder.with_name(f"{folder.name}{cluster[-1] if cluster else ''}.npz")
    settings = {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu", "EVERY": "100"}
    command = [sys.executable, JOB, "devices", folder, output, *map(str, cluster)]
    return subprocess.Popen(
        command,
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ), output


def results(process, output):
    try:
        log = process.communicate(timeout=300)[0]
    finally:
        process.kill()
    assert process.returncode == 0, log
    return {name: x.astype(float) for name, x in np.load(output).items()}, log.count("tick")


@pytest.fixture(scope="module")
def one_device(tmp_path_factory):
    return results(*launch(tmp_path_factory.mktemp("one") / "run", 1))[0]


@pytest.mark.parametrize("devices", [2, 4])
def test_several_devices_equal_one(devices, one_device, tmp_path):
    assert_close(results(*launch(tmp_path / "run", devices))[0], one_device, 1e-4)


def test_two_hosts_equal_one_device_and_one_host_can_take_over(one_device, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    hosts = [launch(tmp_path / "run", 2, port, 2, host) for host in (0, 1)]
    try:
        for outcome, work in [results(*host) for host in hosts]:
            assert_close(outcome, one_device, 1e-4)
            assert work > 0
    finally:
        for process, _ in hosts:
            process.kill()
    outcome, work = results(*launch(tmp_path / "run", 1))
    assert_close(outcome, one_device, 1e-4)
    assert work == 0
