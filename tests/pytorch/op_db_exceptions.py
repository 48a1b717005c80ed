"""Where an entry of op_db is not held to the CPU's values, and why."""

import torch

# Only their shapes and dtypes are compared.
UNINITIALIZED = {
    "empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided",
}  # fmt: skip
RANDOM = {
    "bernoulli", "cauchy", "exponential", "geometric", "log_normal", "multinomial", "normal",
    "rand_like", "randint", "randint_like", "randn", "randn_like", "uniform", "pca_lowrank",
    "svd_lowrank", "nn.functional.alpha_dropout", "nn.functional.dropout",
    "nn.functional.dropout2d", "nn.functional.dropout3d", "nn.functional.feature_alpha_dropout",
    "nn.functional.fractional_max_pool2d", "nn.functional.fractional_max_pool3d",
    "nn.functional.rrelu",
}  # fmt: skip

# These raise an error on the device, and the tests insist that they do.
UNSUPPORTED = dict.fromkeys(
    ["sparse.mm", "sparse.sampled_addmm", "to_sparse"], "the device has no sparse tensors"
)

# For narrow floats their mean and deviation are float32, as on CUDA. They are compared rounded.
WIDE_STATISTICS = {"native_batch_norm", "_native_batch_norm_legit", "native_layer_norm"}

# Checks that are known to fail, with the reason. The tests insist that they still do.
FAULTS = {
    ("forward", "addr", torch.bfloat16): "PyTorch's composition rounds each of its terms",
}
