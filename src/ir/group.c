#include "ir/group.h"

#include "ir/attention.h"
#include "ir/routine.h"

int64_t domain_count(const struct domain *domain, enum axis axis) {
    int64_t count = 1;
    for (int d = 0; d < domain->rank; d++)
        if (domain->axes[d] == axis)
            count *= domain->sizes[d];
    return count;
}

struct summation group_summation(const struct group *group) {
    if (is_contraction(group->operation.primitive))
        return contraction_summation(&group->operation, group->anchor_inputs, group->anchor_result);
    if (is_attention(group->operation.primitive))
        return attention_summation(&group->operation, &group->anchor_inputs[QUERY],
                                   &group->anchor_inputs[VALUE]);
    if (is_routine(group->operation.primitive))
        return (struct summation){1, group->operation.run, group->operation.settings[ROUTINE_TEAM],
                                  group->operation.settings[ROUTINE_ROUNDS]};
    return (struct summation){domain_count(&group->domain, AXIS_BATCH),
                              domain_count(&group->domain, AXIS_ROW),
                              domain_count(&group->domain, AXIS_COLUMN), 0};
}

int64_t group_bytes_moved(const struct group *group) {
    int64_t bytes = 0;
    for (int i = 0; i < group->operand_count; i++) {
        const struct operand *operand = &group->operands[i];
        bool anchored = i < group->layout_count;
        int64_t count = 1;
        for (int d = 0; d < (anchored ? group->anchor_inputs[i].rank : group->domain.rank); d++)
            if (anchored ? group->anchor_inputs[i].strides[d] : operand->strides[d])
                count *= anchored ? group->anchor_inputs[i].sizes[d] : group->domain.sizes[d];
        if (operand->slot != NO_SLOT)
            bytes += count * dtypes[operand->dtype].size * (operand->read + operand->written);
    }
    return bytes;
}

int64_t operand_span(const struct group *group, int operand) {
    if (operand < group->layout_count)
        return layout_span(&group->anchor_inputs[operand]);
    const struct operand *strided = &group->operands[operand];
    int64_t span = 1;
    if (strided->indexed_extent)
        span += (strided->indexed_extent - 1) * strided->indexed_stride;
    for (int d = 0; d < group->domain.rank; d++)
        span += (group->domain.sizes[d] - 1) * strided->strides[d];
    return span;
}

uint32_t operand_alignment(const struct operand *operand) {
    uint32_t bytes = (uint32_t)(operand->offset * dtypes[operand->dtype].size) | SLOT_ALIGNMENT;
    return bytes & -bytes;
}

void domain_simplify(struct domain *domain, int64_t *const *strides, int stride_lists) {
    int last = -1;
    for (int d = 0; d < domain->rank; d++) {
        int64_t size = domain->sizes[d];
        if (size == 1)
            continue;
        bool merges = last >= 0 && domain->axes[last] == domain->axes[d];
        for (int list = 0; merges && list < stride_lists; list++)
            merges = strides[list][last] == strides[list][d] * size;
        if (merges)
            size *= domain->sizes[last];
        else
            last++;
        domain->sizes[last] = size;
        domain->axes[last] = domain->axes[d];
        for (int list = 0; list < stride_lists; list++)
            strides[list][last] = strides[list][d];
    }
    domain->rank = last + 1;
}
