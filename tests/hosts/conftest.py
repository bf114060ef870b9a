import os
import shutil

import pytest
from daemons.cluster import Cluster
from hosts.lan import Lan


@pytest.fixture
def cluster(tmp_path):
    cluster = Cluster(tmp_path)
    yield cluster
    cluster.close()


@pytest.fixture
def lan(cluster):
    if os.geteuid() != 0 or not (shutil.which("ip") and shutil.which("nft")):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("network namespaces need root, iproute2 and nftables")
    lan = Lan(cluster)
    yield lan
    lan.close()
