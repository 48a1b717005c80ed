"""Where an entry of op_db is not held to the CPU's values, or does not stay on the device."""

# Only their shapes and dtypes are compared. test_distributions.py tests the random ones' values.
UNINITIALIZED = {
    "empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided",
}  # fmt: skip
RANDOM = {
    "bernoulli", "cauchy", "exponential", "geometric", "log_normal", "multinomial", "normal",
    "rand_like", "randint", "randint_like", "randn", "randn_like", "uniform", "pca_lowrank",
    "svd_lowrank", "nn.functional.alpha_dropout", "nn.functional.dropout",
    "nn.functional.dropout2d", "nn.functional.dropout3d", "nn.functional.feature_alpha_dropout",
    "nn.functional.rrelu",
}  # fmt: skip

# For narrow floats their mean and deviation are float32, as on CUDA. They are compared rounded.
WIDE_STATISTICS = {"native_batch_norm", "_native_batch_norm_legit", "native_layer_norm"}

# Among equal values PyTorch leaves the position open. Ours must be that of the value returned.
TIES = {"argsort", "kthvalue", "median", "mode", "nanmedian", "sort", "topk"}

# A vector's sign or phase is open. The values must agree, and so must what all the factors make.
SPECTRA = {"linalg.eigh", "linalg.svd", "svd"}

# C leaves it open what becomes of a float that an integer cannot hold, and processors differ.
TO_INTEGERS = {"byte", "char", "int", "long", "short"}

# At huge arguments the CPU's series overflow and give NaN, where we give the limit, 0.
OVERFLOWING = {"polygamma", "special.polygamma", "special.zeta"}

# Trigamma has a pole at each negative integer. The CPU's reflection formula rounds pi x, and so
# gives numbers as small as 27 there. We give infinity, as the CPU does for the higher odd orders.
POLES = {"polygamma.polygamma_n_1"}

# The CPU's own float32 gradient is 2e-3 from float64's: PyTorch's formulas subtract logarithms near
# 10,000, or invert reflections that are nearly singular. Ours may be twice as far from float64's.
ILL_CONDITIONED = {"logcumsumexp", "linalg.householder_product"}
# The same for a result. Its small elements are what is left of terms near a million.
ILL_CONDITIONED_RESULTS = {"matrix_exp"}

# The entries for which some float32 sample, or its gradient, runs on the CPU. No other may.
FALLBACKS = {
    "a rarer factorization": [
        "linalg.eig", "linalg.eigvals", "linalg.ldl_factor", "linalg.ldl_factor_ex",
        "linalg.ldl_solve", "linalg.matrix_sqrth", "linalg.polar",
    ],
    "sparse arithmetic": ["sparse.mm.reduce", "sparse.sampled_addmm"],
    "only where output_padding is not less than the stride": [
        "nn.functional.conv_transpose2d", "nn.functional.conv_transpose3d",
    ],
    "CUDA lacks it too": [
        "histogram", "histogramdd", "nn.functional.interpolate.inter-area",
        "torch.ops.aten._scaled_dot_product_flash_attention_for_cpu",
    ],
    "it is rare, and not written": [
        "_batch_norm_with_update", "_segment_reduce.lengths", "_segment_reduce.offsets",
        "hash_tensor",
    ],
}  # fmt: skip
