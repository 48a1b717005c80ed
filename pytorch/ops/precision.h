// Whether the program has asked for TF32 in place of float32.
#pragma once

#include "pytorch/check/check.h"

#include <ATen/Context.h>

namespace anygpu {

// PyTorch lets convolutions use TF32 by default, which is no request. So they follow the setting
// for products too. A checked run compares with the CPU's float32, and so never uses TF32.
inline void follow_precision(frame *frame, const view *factor, bool is_convolution = false) {
    auto is_asked = [](at::Float32Op op) {
        return at::globalContext().float32Precision(at::Float32Backend::CUDA, op) ==
               at::Float32Precision::TF32;
    };
    frame->allows_tf32 = factor->dtype == AG_FLOAT32 && !is_checking &&
                         is_asked(at::Float32Op::MATMUL) &&
                         (!is_convolution || is_asked(at::Float32Op::CONV));
}

} // namespace anygpu
