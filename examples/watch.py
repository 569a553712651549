"""Prints each GPU's load and power three times, and then the node's verdict."""

import time

import gpuvet

poller = gpuvet.Poller("index,utilization.gpu,power.draw")
for _ in range(3):
    for gpu in poller.read():
        watts = gpu["power.draw"]
        print(gpu["index"], gpu["utilization.gpu"], gpu.reason("power.draw") or f"{watts:.0f} W")
    time.sleep(0.1)
print(gpuvet.check().verdict)
