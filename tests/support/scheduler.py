"""A running `emberwatch schedule`, controlled through its Prefect server's API."""

import re
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import psutil

from tests.support.installation import wait_for_process_result

NEVER = "0 0 29 2 *"
EVERY_10_SECONDS = "* * * * * */10"  # Prefect's sixth field is the second


@dataclass
class Scheduler:
    process: psutil.Popen
    client: httpx.Client

    def wait_until(self, condition):
        return wait_for_process_result(condition, self.process, interval_s=0.5)

    def post_json(self, path, **body):
        """Retry while the server reports that its database is busy, as Prefect's client does."""

        def try_request():
            response = self.client.post(path, json=body)
            return response.status_code != httpx.codes.SERVICE_UNAVAILABLE and response.raise_for_status()

        response = self.wait_until(try_request)
        return response.json() if response.content else None

    def get_deployment_id(self, flow):
        return self.wait_until(lambda: self.post_json("deployments/filter", flows={"name": {"any_": [flow]}}))[0]["id"]

    def wait_for_scheduled_run(self, flow):
        """Wait until the schedule starts a run, pause the schedule, and return the run's id."""
        filters = {"flows": {"name": {"any_": [flow]}}, "flow_runs": {"state": {"type": {"not_any_": ["SCHEDULED"]}}}}
        runs = self.wait_until(lambda: self.post_json("flow_runs/filter", **filters))
        self.post_json(f"deployments/{self.get_deployment_id(flow)}/pause_deployment")
        assert runs[0]["auto_scheduled"]
        return runs[0]["id"]

    def trigger_run(self, flow):
        path = f"deployments/{self.get_deployment_id(flow)}/create_flow_run"
        return self.post_json(path, state={"type": "SCHEDULED"})["id"]

    def wait_for_final_state(self, run_id):
        def get_final_state():
            state = self.post_json("flow_runs/filter", flow_runs={"id": {"any_": [run_id]}})[0]["state"]
            return state["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and state

        return self.wait_until(get_final_state)


@contextmanager
def run_scheduler(installation, workspace):
    with installation.start(workspace, "emberwatch", "schedule") as process:
        url = wait_for_process_result(lambda: re.search(r"Prefect UI: (\S+)", process.log()), process)[1]
        with httpx.Client(base_url=f"{url}/api/", timeout=60, trust_env=False) as client:
            yield Scheduler(process, client)
