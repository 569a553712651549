"""Each call of the driver in turn fails, is missing and hangs."""

import json
import re

import pytest

from breaking import SICK, THOROUGH, Patient, share_of
from conftest import BUILD, PROJECT

# The calls on links say "not on this one" with INVALID_ARGUMENT.
SAY_UNSUPPORTED = {2, 3, 13, 22, 25, 26}
ARE_FAULTS = {15, 16}
CODES = [*range(1, 32), 999]
ONE_OF_EACH_KIND = [999, 4, 3, 15, 2, 10, 16]
NEEDED_TO_START = {"Init", "Count", "Handle", "ComputeMode", "SystemGetNVMLVersion"}
# With no margin, the check goes by the driver's own flag. With no MIG, there is no instance.
# The older call on memory counts what is reserved as used, as nvidia-smi then does.
IF_UNSUPPORTED = {"thermal.margin passes", "a wrong mig.count", "a wrong memory.used"}
FUNCTIONS = re.findall(r"^FUNCTION\((\w+)", (PROJECT / "src/nvml/functions.def").read_text(), re.M)


@pytest.fixture(params=SICK)
def patient(request, install):
    return Patient(request.param, install)


def calls_of(patient):
    """Without their arguments, but for the ids of field values."""
    keys = (re.sub(r"^mig/\d+/", "", key).split("/") for _, key in patient.calls)
    return sorted({"/".join(key[: 2 if key[0] == "field" else 1]) for key in keys})


def answer_with(patient, call, answer):
    """On every GPU and instance."""
    description = json.loads(patient.description)
    owners = [description, *description["gpus"]]
    owners += [value for gpu in owners for key, value in gpu.items() if key.startswith("mig/")]
    for owner in owners:
        owner |= dict.fromkeys(
            [call, *(key for key in owner if key.startswith(f"{call}/"))], answer
        )
    patient.node.describe(description)


def codes_for(number, call, tried_elsewhere):
    if not THOROUGH:
        return [ONE_OF_EACH_KIND[number % 4]]
    return ONE_OF_EACH_KIND if call in tried_elsewhere else CODES


def test_each_call_fails(patient, install):
    tried_elsewhere = calls_of(Patient("mig", install)) if patient.name != "mig" else []
    problems = []
    for number, call in enumerate(share_of(calls_of(patient), patient)):
        for code in codes_for(number, call, tried_elsewhere):
            answer_with(patient, call, {"error": code})
            is_absent = code in SAY_UNSUPPORTED or (call, code) == ("mig", 6)
            may_alarm = code in ARE_FAULTS or call in NEEDED_TO_START
            complaints = set(patient.complaints(may_alarm, is_absent, ["driver.state"]))
            complaints -= IF_UNSUPPORTED if is_absent else set()
            problems += [f"{call} gives {code}: {complaint}" for complaint in complaints]
    assert not problems, "\n".join(problems)


def test_each_function_is_missing(patient):
    problems = []
    for function in share_of(FUNCTIONS, patient):
        patient.node.copy_libraries(BUILD / "tests/fake", [f"nvml{function}"])
        may_alarm = any(call in function for call in NEEDED_TO_START)
        complaints = set(patient.complaints(may_alarm, True, ["driver.state"])) - IF_UNSUPPORTED
        problems += [f"without {function}: {complaint}" for complaint in complaints]
    assert not problems, "\n".join(problems)


def test_each_call_hangs(patient, gpuvet):
    """It ends, and says what it lacks."""
    for call in share_of(calls_of(patient), patient)[:: 1 if THOROUGH else 6]:
        answer_with(patient, call, {"hang": True})
        words = "snapshot --timeout 0.2 --start-timeout 0.5", patient.node
        saved = gpuvet(*words, status=(0, 3)).out
        assert call == "Shutdown" or '"timed_out"' in saved or '"hung"' in saved, call
