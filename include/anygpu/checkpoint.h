/* Saving and restoring models and training runs, as safetensors files. Failures stick to the scope,
 * as scope.h describes. Saving is as ag_safetensors_write. Loading checks every name and shape
 * first, so a file that does not fit fails with AG_BAD_FILE and changes nothing. All of these wait.
 */
#ifndef ANYGPU_CHECKPOINT_H
#define ANYGPU_CHECKPOINT_H

#include "anygpu/optimizer.h"
#include "anygpu/safetensors.h"

/* Writes the parameters and buffers under their names, as a state_dict for PyTorch. */
AG_API ag_status ag_model_save(ag_model *model, const char *path);
/* Fills each parameter and buffer from the file's tensor whose name is `prefix` and its own,
 * converting the dtype. The file may hold others too. A checkpoint's prefix is "model.". */
AG_API ag_status ag_model_load(ag_model *model, const ag_safetensors *file, const char *prefix);

/* Writes the model, the optimizer's state, learning rate and loss scale, and the state of the
 * device's random numbers. The notes are the program's own, such as how far it has got; keys that
 * start with "anygpu" are refused. */
AG_API ag_status ag_checkpoint_save(ag_model *model, ag_optimizer *optimizer, const char *path,
                                    const ag_note *notes, int note_count);
/* Restores all that into a model and an optimizer that were built as the saved ones were. On the
 * same device, the run then goes on exactly as it would have. Fails on a checkpoint of a later
 * format. */
AG_API ag_status ag_checkpoint_load(ag_model *model, ag_optimizer *optimizer,
                                    const ag_safetensors *file);

#endif
