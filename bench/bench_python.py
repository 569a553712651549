"""Measures the installed Python package against pynvml and nvitop, on GPU 0."""

import importlib
import statistics
import sys
import timeit

import gpuvet
from bench import race, show_faster, show_within

FIELDS = (
    "utilization.gpu,memory.used,temperature.gpu,power.draw,clocks.current.sm,clocks.current.memory"
)


def measure_polling() -> None:
    nvml = importlib.import_module("pynvml")
    nvml.nvmlInit()
    names = {
        **vars(nvml),
        "device": nvml.nvmlDeviceGetHandleByIndex(0),
        "poller": gpuvet.Poller(FIELDS, gpus=[0]),
    }
    ours = "[gpu] = poller.read(); " + ", ".join(f"gpu['{name}']" for name in FIELDS.split(","))
    theirs = (
        "nvmlDeviceGetUtilizationRates(device).gpu, nvmlDeviceGetMemoryInfo(device).used,"
        "nvmlDeviceGetTemperature(device, 0), nvmlDeviceGetPowerUsage(device),"
        "nvmlDeviceGetClockInfo(device, 1), nvmlDeviceGetClockInfo(device, 2)"
    )
    timers = [timeit.Timer(code, globals=names) for code in (ours, theirs)]
    rounds = [[timer.timeit(500) / 500 * 1e6 for timer in timers] for _ in range(201)]
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    show_within("Six fields", medians[0], "six calls of pynvml", medians[1], "us", 1)


def measure_starting() -> None:
    ours = "import gpuvet; gpuvet.read('utilization.gpu').gpus[0]['utilization.gpu']"
    theirs = "import nvitop; nvitop.Device(0).gpu_utilization()"
    times = race([[sys.executable, "-c", code] for code in (ours, theirs, "pass")], 30)
    show_faster("Whole process", times[0], "nvitop", times[1], 2)
    show_faster("Import and one reading", times[0] - times[2], "nvitop", times[1] - times[2], 2)


if __name__ == "__main__":
    measure_starting()
    measure_polling()
