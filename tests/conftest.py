import os

from hypothesis import HealthCheck, settings

common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=30, derandomize=True, **common)
settings.register_profile("long", max_examples=int(os.environ.get("EXAMPLES", "5000")), derandomize=False, **common)
settings.load_profile(os.environ.get("PROFILE", "quick"))
