/* anygpu: a tensor engine for whatever GPU a machine has. Start with scope.h, which says who owns
 * results and how errors travel. */
#ifndef ANYGPU_ANYGPU_H
#define ANYGPU_ANYGPU_H

#include "anygpu/autograd.h"
#include "anygpu/checkpoint.h"
#include "anygpu/device.h"
#include "anygpu/doctor.h"
#include "anygpu/linalg.h"
#include "anygpu/nn.h"
#include "anygpu/operators.h"
#include "anygpu/optimizer.h"
#include "anygpu/packed.h"
#include "anygpu/recording.h"
#include "anygpu/safetensors.h"
#include "anygpu/scope.h"
#include "anygpu/status.h"
#include "anygpu/tensor.h"

#endif
