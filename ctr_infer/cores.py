"""How many threads are worth starting."""


def available_cores() -> int:
    """Those that the process's CPU affinity and its container's quota allow."""
    import joblib  # which a server with a fixed number of threads need not wait for

    return joblib.cpu_count()
