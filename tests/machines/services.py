"""NVIDIA's daemons: the fabric manager and IMEX."""

from . import procfs

FABRIC_MANAGER_PID, IMEX_PID = 700, 701
FABRIC_MANAGER_LOG = "var/log/fabricmanager.log"
FABRIC_MANAGER_CONFIG = "usr/share/nvidia/nvswitch/fabricmanager.cfg"
NVSWITCH_CLASS_AND_VENDOR = 0x068000, 0x10DE


def fabric_manager_files(machine):
    """It runs on every machine that has NVSwitches of its own."""
    if not machine.hidden_nvswitches and not any(map(_shows_nvswitch, machine.sysfs.devices)):
        return {}
    argv = ["/usr/bin/nv-fabricmanager", "-c", f"/{FABRIC_MANAGER_CONFIG}"]
    return procfs.process_files(FABRIC_MANAGER_PID, argv, uid=0) | {
        FABRIC_MANAGER_LOG: _log_line("INFO", f"Fabric Manager version is : {machine.driver}"),
        FABRIC_MANAGER_CONFIG: _config(mode=0),
    }


def stop_fabric_manager(machine):
    machine.files[f"proc/{FABRIC_MANAGER_PID}"] = None


def mismatch_fabric_manager(machine, version):
    """One of this version has refused to start."""
    stop_fabric_manager(machine)
    machine.files[FABRIC_MANAGER_LOG] = _log_line(
        "ERROR",
        f"fabric manager NVIDIA GPU driver interface version {version} don't match with driver "
        f"version {machine.driver}. Please update with matching NVIDIA driver package.",
    )


def set_fabric_mode(machine, mode):
    machine.files[FABRIC_MANAGER_CONFIG] = _config(mode)


def set_up_imex(machine, daemon=True, channel=True):
    if daemon:
        machine.files |= procfs.process_files(IMEX_PID, ["/usr/bin/nvidia-imex"], uid=0)
    if channel:
        machine.files["dev/nvidia-caps-imex-channels/channel0"] = ""


def _shows_nvswitch(device):
    is_switch = device.kind[:2] == NVSWITCH_CLASS_AND_VENDOR
    return is_switch or b"SW_MNG" in device.extra_files.get("vpd", b"")


def _log_line(level, text):
    return f"[Mar 03 2026 08:00:41] [{level}] [tid {FABRIC_MANAGER_PID}] {text}\n"


def _config(mode):
    return f"# FABRIC_MODE=1 shares the NVSwitches.\nFABRIC_MODE={mode}\nFABRIC_MODE_RESTART=0\n"
