"""Dask clusters for tests, on the loopback interface."""

from contextlib import contextmanager

from distributed import Client, LocalCluster


@contextmanager
def start_cluster(directory, **options):
    """Yield a client of two single-threaded workers."""
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address=None,
            # Even with no dashboard, the scheduler opens a port for its health routes.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(directory),
            **options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
