"""Tensorforce 0.6.5 was written for TensorFlow 2.6. Importing this module patches it for current versions."""

import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

os.environ["TF_USE_LEGACY_KERAS"] = "1"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import numpy as np
import tensorflow as tf
import tf_keras

# The networks are small, and a GPU's kernels are not deterministic.
with suppress(RuntimeError):  # the caller's program has initialized TensorFlow's devices already
    tf.config.set_visible_devices([], "GPU")

vars(np).setdefault("bool8", np.bool_)

# Tensorforce imports these modules by their paths in TensorFlow 2.6.
_MODULE_ALIASES = {
    "tensorflow.python.training.tracking.tracking": "tensorflow.python.trackable.autotrackable",
    "tensorflow.python.training.tracking.data_structures": "tensorflow.python.trackable.data_structures",
}
for _alias, _module_name in _MODULE_ALIASES.items():
    sys.modules[_alias] = import_module(_module_name)

from tensorforce import Agent  # noqa: E402
from tensorforce.core import NestedDict, SignatureDict  # noqa: E402
from tensorforce.core.optimizers import tf_optimizer  # noqa: E402

__all__ = ["Agent", "tf"]

# Only the legacy optimizers can be applied inside Tensorforce's graphs.
tf_optimizer.tensorflow_optimizers["adam"] = tf_keras.optimizers.legacy.Adam

_original_to_list = SignatureDict.to_list


def _convert_signature_to_tuple(self: Any, to_dict: bool = False) -> Any:
    """TensorFlow distinguishes a list from a tuple in a function's signature, which version 2.6 does not."""
    specs = _original_to_list(self, to_dict)
    return tuple(specs) if isinstance(specs, list) else specs


SignatureDict.to_list = _convert_signature_to_tuple
NestedDict._update_uid = -1
