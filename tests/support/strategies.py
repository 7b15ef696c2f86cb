"""Pools and jobs for property tests."""

from hypothesis import strategies as st

TYPES = [
    {"name": "small", "cpu": 1, "memory": "2Gi", "price": 1},
    {"name": "medium", "cpu": 2, "memory": "4Gi", "price": 2.1},
    {"name": "large", "cpu": 4, "memory": "8Gi", "price": 3.5},
    {"name": "roomy", "cpu": 2, "memory": "16Gi", "price": 4},
    {"name": "gpu", "cpu": 2, "memory": "4Gi", "gpus": 2, "price": 9},
]

pools = st.fixed_dictionaries(
    {
        "instance_types": st.lists(st.sampled_from(TYPES), min_size=1, unique_by=lambda each: each["name"]),
        "max_instances": st.integers(1, 6),
    },
    optional={
        "max_cpu": st.integers(4, 10),
        "max_memory": st.sampled_from(["16Gi", "24Gi"]),
        "max_gpus": st.sampled_from([2, 4]),
        "min_idle": st.integers(0, 1),
        "max_jobs_per_instance": st.integers(1, 3),
    },
)

jobs = st.fixed_dictionaries(
    {
        "cpu": st.sampled_from([1, 0.5, 2, 3, 4]),
        "memory": st.sampled_from([0, "1Gi", "3Gi", "10Gi"]),
        "gpus": st.sampled_from([0, 0, 0, 1, 2]),
        "priority": st.integers(0, 2),
    }
)
