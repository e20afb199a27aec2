import os

# The tests run in several processes, whose BLAS threads would only fight over the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from hypothesis import HealthCheck, settings

common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=30, derandomize=True, **common)
settings.register_profile("long", max_examples=int(os.environ.get("EXAMPLES", "5000")), derandomize=False, **common)
settings.load_profile(os.environ.get("PROFILE", "quick"))
