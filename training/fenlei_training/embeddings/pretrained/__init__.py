"""Starting word vectors from a pretrained encoder, which only training needs."""

import os

# Both libraries read these when they are imported.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
