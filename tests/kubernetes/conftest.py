import os

import pytest

from tests.support.kubernetes.cluster import Cluster, LoopbackCluster
from tests.support.kubernetes.namespace import Namespace


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    if kubeconfig := os.environ.get("TEST_KUBECONFIG"):
        cluster = Cluster(kubeconfig, os.environ.get("TEST_KUBERNETES_AUDIT_LOG"))
    else:
        cluster = LoopbackCluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()


@pytest.fixture
def namespace(cluster, tmp_path_factory):
    """Ask for it before `deployment`, so that it outlasts the workers."""
    namespace = Namespace(cluster, tmp_path_factory.mktemp("namespace"))
    yield namespace
    namespace.close()
