"""`hvd-data doctor`: would a job run here, and if not, what is the cure?"""

import argparse
import os
from dataclasses import asdict

from hvd_data.cli.allreduce import CONTROLLER_NAMES, Controller, allreduce_fault, run_allreduce
from hvd_data.cli.command import Commands, add_command
from hvd_data.cli.diagnosis import findings
from hvd_data.cli.diagnosis.findings import Finding
from hvd_data.cli.diagnosis.probe import installed_horovod, probe
from hvd_data.cli.output import print_json, print_table, progress, say, styled
from hvd_data.cli.processes import version_of
from hvd_data.runtime import resources
from hvd_data.service.access import ServiceError, checked_address

_STYLES = {"ok": "green", "warning": "yellow", "fault": "bold red", "skipped": "dim"}


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "doctor",
        run,
        summary="check that a job would run here, and give the cure for each fault",
        details=(
            "It looks at torch, Horovod, MPI, Gloo, NCCL, the fast path and this machine's limits, "
            "and runs a two-rank allreduce. The status is 0 when a job would run, and else 1."
        ),
        example="hvd-data doctor\nsrun --ntasks 1 hvd-data doctor --json",
    )
    parser.add_argument(
        "--service", metavar="HOST:PORT", help="check only that a job here could use that service"
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.service is not None:
        found = [_try_service(arguments.service, "--service")]
    else:
        found = _examine()
        if address := os.environ.get("HVD_DATA_SERVICE", "").strip():
            found.append(_try_service(address, "HVD_DATA_SERVICE"))
    would_run = all(finding.status != "fault" for finding in found)
    if arguments.json:
        print_json({"ok": would_run, "checks": [asdict(finding) for finding in found]})
    else:
        _show(found, would_run)
    return 0 if would_run else 1


def _examine() -> list[Finding]:
    with progress("Importing torch and Horovod"):
        facts = probe()
    torch, horovod = facts["torch"], facts["horovod"]
    found = [
        findings.judge_torch(torch),
        findings.judge_torchvision(facts["torchvision"]),
        findings.judge_horovod(installed_horovod(), horovod, torch),
        findings.judge_mpi(horovod, version_of("mpirun")),
        findings.judge_gloo(horovod),
        findings.judge_nccl(horovod, torch),
        findings.judge_core(facts["core"]),
        findings.judge_cores(resources.usable_cores(), os.cpu_count() or 1),
        findings.judge_shm(resources.shm_free_bytes()),
        findings.judge_descriptors(resources.descriptor_limit()),
    ]
    if "error" in horovod:
        return [*found, Finding("allreduce", "skipped", "needs Horovod")]
    # The controller that plain horovodrun would choose.
    return [*found, _try_allreduce("mpi" if horovod["mpi"] else "gloo")]


def _try_allreduce(controller: Controller) -> Finding:
    job = f"two ranks over {CONTROLLER_NAMES[controller]}"
    with progress(f"Running an allreduce of {job}"):
        fault = allreduce_fault(run_allreduce(controller))
    if fault is None:
        return Finding("allreduce", "ok", job)
    cure = (
        f"`horovodrun -np 2 --{controller} --verbose python -c 'import horovod.torch as h; "
        "h.init()'` shows more; if MPI or torch has changed, run `hvd-data install-horovod`"
    )
    return Finding("allreduce", "fault", f"{job}: {fault}", cure)


def _try_service(address: str, name: str) -> Finding:
    from hvd_data.service.link import link_to  # which imports NumPy

    try:
        address = checked_address(address, name)
        with progress(f"Connecting to the service at {address}"):
            hosts = link_to(address).hosts
    except (ServiceError, ValueError) as error:
        return Finding("service", "fault", "a job could not use it", str(error))
    if not hosts:
        cure = f"run `hvd-data serve --join {address}` on a host with cores to spare"
        return Finding("service", "warning", f"no workers at {address}", cure)
    workers = f"{sum(hosts)} worker{'s' * (sum(hosts) > 1)}"
    return Finding("service", "ok", f"{workers} on {len(hosts)} host{'s' * (len(hosts) > 1)}")


def _show(found: list[Finding], would_run: bool) -> None:
    print_table(
        ["check", "status", "detail"],
        [[each.name, styled(each.status, _STYLES[each.status]), each.detail] for each in found],
    )
    say()
    for finding in found:
        if finding.cure:
            say(f"{finding.name}: {finding.cure}", _STYLES[finding.status])
    say("A job would run." if would_run else "A job would not run.", "bold")
