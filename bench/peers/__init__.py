"""The programs that medspan is compared with, each run as a process of its own."""

import os
import sys

# Both engines would otherwise report their use to their makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
