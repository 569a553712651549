"""The raw answers of each model of GPU, healthy and idle.

The H100's were read from a real card. The rest are simulated, with figures from published
nvidia-smi output where there is any. Each function returns a fresh dict.
"""

from itertools import product

MIB = 2**20
INVALID_ARGUMENT, NO_PERMISSION, NOT_FOUND = 2, 4, 6
L1_CACHE, L2_CACHE, DRAM, REGISTER_FILE, CBU, SRAM = 0, 1, 2, 3, 6, 7
GPM_METRICS = (1, 2, 3, 5, 10, 11, 12, 13, 20, 21, 60, 61)


def fields(ids, value):
    """The same answer for each id, whatever the scope."""
    return {f"field/{number}": value for number in ids}


def memory(total, reserved=0, used=0):
    """From MiB."""
    return {"MemoryInfo": [size * MIB for size in (total, reserved, total - reserved - used, used)]}


def no_processes():
    return {f"{kind}RunningProcesses": [] for kind in ("Compute", "Graphics", "MPSCompute")}


def _board(name, ids, subsystem, capability, vbios, inforom):
    return no_processes() | {
        "Name": name,
        "PciInfo": [None, ids, subsystem, 0x0302],
        "CudaComputeCapability": list(capability),
        "VbiosVersion": vbios,
        "InforomImageVersion": inforom[0],
        **{f"InforomVersion/{part}": version for part, version in enumerate(inforom[1:])},
        **dict.fromkeys(["Handle", "FieldValues", "ValidateInforom"], True),
        "UtilizationRates": [0, 0],
        "EncoderUtilization": [0, 200000],
        "DecoderUtilization": [0, 200000],
        "EncoderStats": [0, 0, 0],
        "PerformanceState": 0,
        "SupportedClocksEventReasons": 0x1FF,
        "CurrentClocksEventReasons": 0x1,
        **fields([74, 76, 269, 270, 271], 0),  # Time spent throttled.
        "field/230": 0,  # Recovery action.
        "PersistenceMode": 1,
        "Brand": 14,
        "ComputeMode": 0,
        "VirtualizationMode": 0,
        "DisplayMode": 0,
        "DisplayActive": 0,
        "AccountingMode": 0,
        "AccountingBufferSize": 4000,
        "AddressingMode": 0,
        "GridLicensableFeatures": [0, 0],
        "xids": [],
        "GpmQueryDeviceSupport": 0,
        "P2PStatus": 0,
    }


def _pcie(generation, gpu_generation=None):
    return {
        "CurrPcieLinkGeneration": generation,
        "MaxPcieLinkGeneration": generation,
        "GpuMaxPcieLinkGeneration": gpu_generation or generation,
        "CurrPcieLinkWidth": 16,
        "MaxPcieLinkWidth": 16,
        **fields([94, 95, 169, *range(173, 184)], 0),
    }


def _power(milliwatts, least_watts, most_watts):
    least, most = least_watts * 1000, most_watts * 1000
    return {
        "PowerManagementMode": 1,
        "PowerUsage": milliwatts,
        "PowerManagementLimit": most,
        "EnforcedPowerLimit": most,
        "PowerManagementDefaultLimit": most,
        "PowerManagementLimitConstraints": [least, most],
        "TotalEnergyConsumption": milliwatts * 86400,
    } | _power_fields(0, milliwatts, least, most)


def _power_fields(scope, draw, least, most):
    values = {185: draw, 186: draw, 187: least, 188: most, 189: most, 190: most, 192: most}
    return {f"field/{number}/{scope}": value for number, value in values.items()}


def _clocks(idle, most, memory_clock, video, applications=None):
    """In MHz; `video` is a pair of idle and most."""
    answers = {}
    for call, graphics, video_clock in (
        ("ClockInfo", idle, video[0]),
        ("MaxClockInfo", most, video[1]),
    ):
        clocks = [graphics, graphics, memory_clock, video_clock]
        answers |= {f"{call}/{domain}": clock for domain, clock in enumerate(clocks)}
    for call in ("ApplicationsClock", "DefaultApplicationsClock") if applications else ():
        answers |= {f"{call}/0": applications, f"{call}/2": memory_clock}
    return answers


def _temperatures(gpu, memory_celsius, slowdown, shutdown, limit=None):
    """`limit` is the highest working temperature, from which newer GPUs count their margins."""
    answers = {
        "Temperature/0": gpu,
        "TemperatureThreshold/0": shutdown,
        "TemperatureThreshold/1": slowdown,
    }
    if memory_celsius:
        answers["field/82"] = memory_celsius
    if limit:
        answers["MarginTemperature"] = limit - gpu
        answers |= {"field/193": limit - shutdown, "field/194": limit - slowdown}
    return answers


def _ecc(locations):
    answers = {"EccMode": [1, 1]}
    for error, counter in product((0, 1), (0, 1)):
        answers[f"TotalEccErrors/{error}/{counter}"] = 0
        answers |= {f"MemoryErrorCounter/{error}/{counter}/{place}": 0 for place in locations}
    return answers


def _since_ampere(spare_row_banks):
    return _ecc([DRAM, SRAM]) | {
        "SramEccErrorStatus": [0] * 12,
        "RemappedRows": [0, 0, 0, 0, 0, 0],
        "RepairStatus": [0, 0],
        "UnrepairableMemoryFlag": 0,
        "RowRemapperHistogram": [spare_row_banks, 0, 0, 0, 0],
        "JpgUtilization": [0, 200000],
        "OfaUtilization": [0, 200000],
        "GspFirmwareMode": [1, 1],
        "MigMode": [0, 0],
        "MaxMigDeviceCount": 7,
        "mig": {"error": NOT_FOUND},
    }


def _since_hopper(spare_row_banks):
    return _since_ampere(spare_row_banks) | {
        "ModuleId": 1,
        "PlatformInfo": ["", "", 0, 0, 1, 0, 1],
        "GpuFabricInfo": [0, 0, 0, "", 0, 0],
        "C2cModeInfo": 0,
        "ConfComputeProtectedMemoryUsage": [0, 0, 0],
        "GpmQueryDeviceSupport": 1,
        "GpmSampleGet": True,
        "GpmMetricsGet": True,
        **{f"gpm/{metric}": 0 for metric in GPM_METRICS},
    }


def h100():
    inforom = "G520.0200.00.05", "2.1", "7.16"
    return {
        **_board(
            "NVIDIA H100 80GB HBM3", 0x233010DE, 0x16C110DE, (9, 0), "96.00.DA.00.0C", inforom
        ),
        **_since_hopper(2560),
        **memory(81559, 480),
        **_pcie(5),
        **_power(70220, 200, 700),
        **_clocks(345, 1980, 2619, (765, 1545), applications=1980),
        **_temperatures(32, 34, slowdown=89, shutdown=95, limit=87),
        "field/185/0": 70210,
        "field/186/0": 70140,
        "DisplayMode": 1,
    }


def gb200():
    inforom = "G548.0201.00.06", "2.1", "7.16"
    c2c_links = range(10)
    c2c_values = {171: 1, 172: 44712, 231: 0, 232: 0, 233: 0}
    return {
        **_board("NVIDIA GB200", 0x294110DE, 0x204610DE, (10, 0), "97.00.B9.00.69", inforom),
        **_since_hopper(3968),
        **memory(189471, 742),
        **_pcie(5, gpu_generation=6),
        **_power(165930, 200, 1200),
        **_power_fields(1, 467170, 500000, 2500000),
        **_clocks(120, 2062, 3996, (600, 1890), applications=2062),
        **_temperatures(27, 27, slowdown=89, shutdown=92, limit=87),
        "AddressingMode": 2,
        "C2cModeInfo": 1,
        "field/170": len(c2c_links),
        **{f"field/{n}/{link}": value for n, value in c2c_values.items() for link in c2c_links},
    }


def b300():
    inforom = "G540.0216.00.03", "2.1", "7.16"
    return {
        **_board("NVIDIA B300 SXM6 AC", 0x318210DE, 0x20E610DE, (10, 3), "97.10.52.00.17", inforom),
        **_since_hopper(5760),
        **memory(275040, 928),
        **_pcie(5, gpu_generation=6),
        **_power(182400, 200, 1100),
        **_clocks(120, 2032, 3996, (600, 1867), applications=2032),
        **_temperatures(31, 33, slowdown=89, shutdown=92, limit=87),
    }


def a100_pcie():
    inforom = "1001.0230.00.03", "2.0", "6.16"
    return {
        **_board(
            "NVIDIA A100 80GB PCIe", 0x20B510DE, 0x153310DE, (8, 0), "92.00.90.00.0F", inforom
        ),
        **_since_ampere(640),
        **memory(81920, 767),
        **_pcie(4),
        **_power(49680, 150, 300),
        **_clocks(210, 1410, 1512, (585, 1290), applications=1410),
        **_temperatures(33, 34, slowdown=89, shutdown=92),
    }


def v100():
    inforom = "G503.0203.00.04", "1.1", "5.0"
    return {
        **_board("Tesla V100-SXM2-32GB", 0x1DB510DE, 0x124910DE, (7, 0), "88.00.80.00.01", inforom),
        **_ecc([L1_CACHE, L2_CACHE, DRAM, REGISTER_FILE, CBU]),
        **memory(32768, 274),
        **_pcie(3),
        **_power(43150, 150, 300),
        **_clocks(135, 1530, 877, (555, 1372), applications=1290),
        **_temperatures(34, 31, slowdown=87, shutdown=90),
        "RetiredPages/0": [],
        "RetiredPages/1": [],
        "RetiredPagesPendingStatus": 0,
    }


def _variant(card, name, device, subsystem_device, capability):
    """Another model as far as topology can tell. Its sensors and limits stay those of `card`."""
    return card | {
        "Name": name,
        "PciInfo": [None, device << 16 | 0x10DE, subsystem_device << 16 | 0x10DE, 0x0302],
        "CudaComputeCapability": list(capability),
    }


def a100_sxm():
    card = _variant(a100_pcie(), "NVIDIA A100-SXM4-40GB", 0x20B0, 0x134F, (8, 0))
    return card | memory(40960, 634)


def a10g():
    card = _variant(a100_pcie(), "NVIDIA A10G", 0x2237, 0x152F, (8, 6))
    return card | memory(23028, 512) | dict.fromkeys(["MigMode", "MaxMigDeviceCount", "mig"])


def v100_sxm3():
    return _variant(v100(), "Tesla V100-SXM3-32GB-H", 0x1DB8, 0x131D, (7, 0))


def p100():
    return _variant(v100(), "Tesla P100-SXM2-16GB", 0x15F9, 0x116B, (6, 0)) | memory(16384, 108)


def rtx4080():
    name, inforom = "NVIDIA GeForce RTX 4080 SUPER", ("G002.0000.00.03", "2.0")
    return {
        **_board(name, 0x270210DE, 0x51101462, (8, 9), "95.03.44.00.B2", inforom),
        **memory(16376, 434),
        **_pcie(4),
        **_power(14310, 150, 320),
        **_clocks(210, 3105, 11501, (1185, 2415)),
        **_temperatures(43, None, slowdown=92, shutdown=97, limit=90),
        "PciInfo": [None, 0x270210DE, 0x51101462, 0x0300],
        "Serial": None,
        "ClockInfo/2": 405,
        "CurrPcieLinkGeneration": 1,
        "PerformanceState": 8,
        "FanSpeed": 30,
        "Brand": 5,
        "PersistenceMode": 0,
        "DisplayMode": 1,
        "DisplayActive": 1,
    }


def h100_instance(uuid, gpu_instance, slices):
    gigabytes, mib, multiprocessors = {1: (10, 9984, 16), 2: (20, 20096, 32), 3: (40, 40448, 60)}[
        slices
    ]
    return {
        "Name": f"NVIDIA H100 80GB HBM3 MIG {slices}g.{gigabytes}gb",
        "UUID": f"MIG-{uuid}",
        "GpuInstanceId": gpu_instance,
        "ComputeInstanceId": 0,
        "Attributes": [multiprocessors, slices, slices, 0, slices, 0, slices, slices, mib],
        **memory(mib),
        **no_processes(),
    }
