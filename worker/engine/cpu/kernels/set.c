#include "worker/engine/cpu/kernels/set.h"

#include "worker/engine/cpu/kernel_sets.h"

void IN_SET(cpu_install)(struct kernels *table)
{
    IN_SET(install_activations)(table);
    IN_SET(install_attention)(table);
    IN_SET(install_batch_norm)(table);
    IN_SET(install_classifier)(table);
    IN_SET(install_convert)(table);
    IN_SET(install_convolution)(table);
    IN_SET(install_cosine)(table);
    IN_SET(install_cross_entropy)(table);
    IN_SET(install_matmul)(table);
    IN_SET(install_measures)(table);
    IN_SET(install_norm)(table);
    IN_SET(install_optimizers)(table);
    IN_SET(install_pool)(table);
    IN_SET(install_rows)(table);
    IN_SET(install_sampling)(table);
    IN_SET(install_squared_error)(table);
    IN_SET(install_sums)(table);
    IN_SET(install_window_pool)(table);
}
