import os
import signal

from hypothesis import HealthCheck, settings

_common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=40, derandomize=True, **_common)
settings.register_profile("long", max_examples=2000, **_common)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

# A shell starts a background job with Ctrl-C ignored, and some tests need it.
signal.signal(signal.SIGINT, signal.default_int_handler)
