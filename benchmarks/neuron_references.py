"""The figures from NEURON that the experiments `rallpack` and `fit-cell` compare with.

    JAXNEURO_DATA=... python benchmarks/neuron_references.py

It needs the package `neuron`, and not jaxneuro.
"""

import os
from pathlib import Path

import numpy as np
from neuron import h

DATA = Path(os.environ["JAXNEURO_DATA"])


def run(source, sites, dt, duration):
    """The voltages after each step, under 0.1 nA. Times are in ms."""
    clamp = h.IClamp(source)
    clamp.dur, clamp.amp, h.dt = 1e9, 0.1, dt
    records = [h.Vector().record(site._ref_v) for site in sites]
    h.finitialize(-65)
    for _ in range(round(duration / dt)):
        h.fadvance()
    return np.stack([record.to_python()[1:] for record in records], 1)


def axon():
    files = (DATA / f"rallpack/ref_axon.{end}.neuron" for end in "0x")
    reference = 1e3 * np.stack([np.loadtxt(file)[1:, 1] for file in files], 1)
    cable = h.Section()
    cable.L, cable.diam, cable.nseg, cable.Ra = 1000, 1, 1000, 100
    cable.insert("hh")
    cable.gl_hh, cable.el_hh = 2.5e-5, -65
    print("Rallpack 3: dt (ms) | secondorder | rate tables | error")
    for every, order, tables in np.ndindex(2, 2, 2):
        dt, h.secondorder, h.usetable_hh = 0.05 / (every + 1), 2 * order, tables
        v = run(cable(0), [cable(0), cable(1)], dt, 250)[every :: every + 1]
        error = np.mean(np.sqrt(np.mean((v - reference) ** 2, 0)) / np.ptp(reference, axis=0))
        print(f"{dt} | {2 * order} | {tables} | {error:.5f}")


def pyramidal():
    h.load_file("import3d.hoc")
    reader = h.Import3d_SWC_read()
    reader.input(str(DATA / "swc/ca1_n120.swc"))
    h.Import3d_GUI(reader, False).instantiate(None)
    for section in h.allsec():
        section.nseg, section.Ra = 2 * int(section.L / 4) + 1, 150
        section.insert("pas")
        section.g_pas, section.e_pas = 5e-5, -65
    root, h.secondorder = h.soma[0](0), 0
    tips = [
        max((x(1) for x in tree), key=lambda x: h.distance(root, x)) for tree in (h.apic, h.dend)
    ]
    v = run(root, [root, *tips], 0.001, 100)[1000 * np.array([1, 2, 5, 10, 20, 50, 100]) - 1]
    print(f"CA1: {sum(x.area() for section in h.allsec() for x in section):.1f} µm²")
    print(np.round(v + 65, 4).tolist())


if __name__ == "__main__":
    h.load_file("stdrun.hoc")
    print(h.nrnversion())
    axon()
    pyramidal()
