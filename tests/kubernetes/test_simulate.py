"""`ebbtide simulate` on a kubernetes pool, with no cluster."""

import yaml


def test_each_job_gets_an_instance_of_its_own(deployment):
    pool = {"provider": "kubernetes", "max_instances": 2, "sim": {"boot_time": "5s"}}
    (deployment.folder / "ebbtide.yaml").write_text(yaml.safe_dump({"pools": {"batch": pool}}))
    (deployment.folder / "jobs.yaml").write_text(yaml.safe_dump([{"duration": "100s", "cpu": n} for n in (1, 2, 1)]))
    [result] = deployment.json("simulate", "--workload", "jobs.yaml")
    assert result["wait_seconds"] == {"p50": 5, "p90": 110, "p99": 110, "max": 110}
    figures = [result[name] for name in ("launches", "peak_instances", "idle_share", "cost", "simulated_seconds")]
    assert (result["jobs"]["succeeded"], figures) == (3, [3, 2, 0, None, 210])
