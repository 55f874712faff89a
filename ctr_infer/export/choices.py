"""What `ctr-export --help` shows of an export's options. It must stay quick to import."""

from typing import Literal

Precision = Literal["fp32", "int16"]
EmbeddingPrecision = Literal["fp32", "fp16", "int8"]
USUAL_ROOT = "/models"  # of a Triton repository, inside the server
