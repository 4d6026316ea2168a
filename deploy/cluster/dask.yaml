# Dask's settings, for the scheduler, the workers and the daemon. Put it in /etc/dask/.
distributed:
  comm:
    # Whoever connects can run any code, so only the holders of this certificate may.
    require-encryption: true
    tls:
      ca-file: /run/secrets/dask.pem
      scheduler: {cert: /run/secrets/dask.pem}
      worker: {cert: /run/secrets/dask.pem}
      client: {cert: /run/secrets/dask.pem}
  # A worker's own profiler and its checks of the event loop take a few percent of a core.
  worker: {profile: {enabled: false}}
  admin: {tick: {interval: 1s}}
