import subprocess

import pytest
from distributed import Security

from drlinfluids import InputError, SolverError
from drlinfluids.cluster import slurm
from drlinfluids.cluster.config import SlurmConfig, parse_cluster_option
from drlinfluids.cluster.slurm import MAX_FAILURES_PER_JOB, SlurmJobPool, build_job_script

JOB_SCRIPT = "#!/bin/bash\ntrue\n"
SLURM_TOML = """\
partition = "cpu"
account = "a1"
walltime = "1-00:00:00"
launcher = "srun -n {ranks}"
modules = ["module load openfoam"]
"""


class MockSlurm:
    """An in-memory job queue that replaces sbatch, squeue and scancel. Job ids are "1", "2" and so on."""

    def __init__(self):
        self.queued_job_ids = set()
        self.submitted_scripts = []
        self.failing_programs = set()

    def run_command(self, command, **options):
        program, *arguments = command
        if program in self.failing_programs:
            return subprocess.CompletedProcess(command, 1, "", f"{program}: mock error\n")
        stdout = ""
        match program:
            case "sbatch":
                self.submitted_scripts.append(options["input"])
                job_id = str(len(self.submitted_scripts))
                self.queued_job_ids.add(job_id)
                stdout = f"{job_id};cluster\n"
            case "squeue":
                stdout = "\n".join(self.queued_job_ids)
            case "scancel":
                self.queued_job_ids -= set(arguments)
            case _:
                pytest.fail(f"Unexpected command: {command}")
        return subprocess.CompletedProcess(command, 0, stdout, "")


@pytest.fixture
def mock_slurm(monkeypatch):
    mock = MockSlurm()
    monkeypatch.setattr(slurm.subprocess, "run", mock.run_command)
    monkeypatch.setattr(slurm, "QUEUE_POLL_INTERVAL_SECONDS", 0)
    return mock


@pytest.fixture
def job_pool(mock_slurm, tmp_path):
    """A pool that has submitted its two jobs."""
    pool = SlurmJobPool(JOB_SCRIPT, job_count=2, log_directory=tmp_path)
    pool.maintain_job_count(has_workers=False)
    assert mock_slurm.queued_job_ids == {"1", "2"}
    return pool


@pytest.fixture
def job_script(tmp_path):
    config_path = tmp_path / "slurm.toml"
    config_path.write_text(SLURM_TOML)
    return build_job_script(parse_cluster_option(config_path), "tls://127.0.0.1:1", Security.temporary(), rank_count=8)


def test_job_pool_resubmits_ended_job(job_pool, mock_slurm):
    mock_slurm.queued_job_ids.remove("1")
    job_pool.maintain_job_count(has_workers=True)
    assert mock_slurm.queued_job_ids == {"2", "3"}
    assert mock_slurm.submitted_scripts == [JOB_SCRIPT] * 3


def test_job_pool_keeps_queued_jobs(job_pool, mock_slurm):
    job_pool.maintain_job_count(has_workers=True)
    assert mock_slurm.queued_job_ids == {"1", "2"}


def test_job_pool_keeps_jobs_when_squeue_fails(job_pool, mock_slurm):
    mock_slurm.failing_programs.add("squeue")
    job_pool.maintain_job_count(has_workers=True)
    assert mock_slurm.queued_job_ids == {"1", "2"}


def test_job_pool_reports_log_when_jobs_end_repeatedly_without_workers(mock_slurm, tmp_path):
    pool = SlurmJobPool(JOB_SCRIPT, job_count=1, log_directory=tmp_path)
    last_job_id = MAX_FAILURES_PER_JOB + 1
    (tmp_path / f"drlinfluids-{last_job_id}.log").write_text("module: command not found")
    for _ in range(last_job_id):
        pool.maintain_job_count(has_workers=False)
        mock_slurm.queued_job_ids.clear()
    with pytest.raises(SolverError, match=r"ended before their workers connected.*\nmodule: command not found"):
        pool.maintain_job_count(has_workers=False)


def test_job_pool_reports_rejection_of_first_job(mock_slurm, tmp_path):
    mock_slurm.failing_programs.add("sbatch")
    pool = SlurmJobPool(JOB_SCRIPT, job_count=1, log_directory=tmp_path)
    with pytest.raises(InputError, match="Slurm rejected the job: sbatch: mock error"):
        pool.maintain_job_count(has_workers=False)


def test_job_pool_cancels_only_its_own_jobs(job_pool, mock_slurm):
    mock_slurm.queued_job_ids.add("99")
    job_pool.cancel_jobs()
    assert mock_slurm.queued_job_ids == {"99"}


def test_job_script_contains_configured_values(job_script):
    for line_end in ("-p cpu", "-A a1", "-t 1-00:00:00", "--ntasks=8", "module load openfoam", "='srun -n {ranks}'"):
        assert f"{line_end}\n" in job_script


def test_job_script_has_valid_bash_syntax(job_script):
    assert subprocess.run(["bash", "-n"], input=job_script, text=True).returncode == 0


def test_slurm_config_rejects_newline_in_partition():
    with pytest.raises(InputError, match="partition"):
        SlurmConfig.validate_config({"partition": "cpu\necho second line"}, "slurm.toml")


def test_cluster_option_rejects_missing_file(tmp_path):
    with pytest.raises(InputError, match="--cluster must be"):
        parse_cluster_option(tmp_path / "missing.toml")
