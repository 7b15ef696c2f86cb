"""For each line of input, runs some warm jobs and prints their times in ms. `against` runs it in either tree."""

import json
import sys

from benchmarks.contenders import COMMAND, JOBS, SLOTS
from benchmarks.measuring import seconds, shipped_deployment

JOBS_IN_A_TURN = 25

if __name__ == "__main__":
    with shipped_deployment({"instance_types": [{"name": "four", "cpu": SLOTS, "memory": "8Gi"}]}) as (_, client):
        list(client.as_completed(client.submit_many([{"command": COMMAND}] * JOBS)))
        for _ in sys.stdin:
            times = [seconds(lambda: client.submit(COMMAND).wait()) * 1000 for _ in range(JOBS_IN_A_TURN)]
            print(json.dumps(times), flush=True)
