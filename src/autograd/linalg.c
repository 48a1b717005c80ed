/* Linear systems. */
#include "anygpu/linalg.h"
#include "autograd/call.h"
#include "ops/core/checks.h"
#include "ops/core/creation.h"
#include "ops/linalg/solves.h"

static const struct view *as_matrices(struct frame *frame, const struct view *input) {
    if (input->layout.rank < 2)
        return frame_reject(frame, "the input must have two dimensions or more");
    return op_unsqueeze(frame, op_merge_dimensions(frame, input, 0, input->layout.rank - 2), -1);
}

static const struct view *unless_failed(struct frame *frame, const struct view *result,
                                        const struct view *info, const char *complaint) {
    return op_require(frame, result, OP(frame, logical_not, info), complaint);
}

/* A solve has saved its factors, its pivots if it has any, and its result. */
static void solve_gradients(struct frame *frame, const struct node *node,
                            const struct view *gradient, const struct view *results[MAX_INPUTS]) {
    struct lu lu = {node_saved(node, SAVED_FIRST), node_saved(node, SAVED_SECOND)};
    bool upper = node->triangle.upper;
    const struct view *sides = as_matrices(frame, gradient);
    sides = lu.pivots ? op_lu_solve(frame, &lu, true, sides)
                      : op_solve_triangular(frame, op_adjoint(frame, lu.factors),
                                            (struct triangle){!upper}, sides);
    results[1] = op_reshape(frame, sides, &gradient->layout);
    if (!node_wants(node, 0))
        return;
    const struct view *solutions = as_matrices(frame, node_saved(node, SAVED_RESULT));
    const struct view *whole =
        OP(frame, neg, matrix_product(frame, sides, op_adjoint(frame, solutions)));
    results[0] =
        op_reshape(frame, lu.pivots ? whole : matrix_triangle(frame, whole, 0, upper, NULL),
                   &node->inputs[0].shape);
}

static ag_tensor *solve(const char *name, ag_tensor *matrices, ag_tensor *sides,
                        const struct triangle *triangle) {
    struct call call;
    struct frame *frame = &call.frame;
    if (!call_begin(&call, name, INPUTS(matrices, sides)))
        return NULL;
    const struct layout *shape = &sides->view.layout;
    struct lu lu = {as_matrices(frame, call_wide(&call, matrices))};
    const struct view *result = as_matrices(frame, call_wide(&call, sides));
    struct layout square = *shape;
    if (!frame_failed(frame))
        square.sizes[shape->rank - 1] = shape->sizes[shape->rank - 2];
    if (!layout_same_shape(&square, &matrices->view.layout))
        frame_reject(frame, "sides of shape %s need matrices of shape %s, not %s",
                     shape_text(shape).text, shape_text(&square).text,
                     shape_text(&matrices->view.layout).text);
    if (triangle) {
        result = op_solve_triangular(frame, lu.factors, *triangle, result);
    } else {
        lu = op_lu(frame, lu.factors, true);
        result = unless_failed(frame, op_lu_solve(frame, &lu, false, result), lu.info,
                               "a matrix is singular");
    }
    result = op_reshape(frame, result, shape);
    struct node *node =
        call_record_with(&call, result, (struct derivative){NULL, solve_gradients, SAVED_COUNT});
    if (node) {
        node->triangle.upper = triangle && triangle->upper;
        node_save(node, SAVED_FIRST, lu.factors);
        node_save(node, SAVED_SECOND, lu.pivots);
        node_save(node, SAVED_RESULT, result);
    }
    return call_end(&call, result);
}

ag_tensor *ag_solve(ag_tensor *matrices, ag_tensor *sides) {
    return solve("solve", matrices, sides, NULL);
}

ag_tensor *ag_solve_triangular(ag_tensor *matrices, ag_tensor *sides, bool upper) {
    return solve("solve_triangular", matrices, sides, &(struct triangle){upper});
}

/* Murray's formula, which gives a symmetric gradient: L^-T S L^-1, where S has half of the lower
 * triangle of L^T G on both sides. */
static const struct view *cholesky_gradient(struct frame *frame, const struct node *node, int input,
                                            const struct view *gradient) {
    (void)input;
    const struct view *upper =
        op_adjoint(frame, as_matrices(frame, node_saved(node, SAVED_RESULT)));
    const struct view *inner = matrix_product(frame, upper, as_matrices(frame, gradient));
    inner = OP(frame, mul, matrix_triangle(frame, inner, 0, false, op_adjoint(frame, inner)),
               REAL(0.5));
    for (int side = 0; side < 2; side++)
        inner =
            op_adjoint(frame, op_solve_triangular(frame, upper, (struct triangle){true}, inner));
    return op_reshape(frame, inner, &gradient->layout);
}

ag_tensor *ag_cholesky(ag_tensor *matrices) {
    struct call call;
    struct frame *frame = &call.frame;
    if (!call_begin(&call, "cholesky", INPUTS(matrices)))
        return NULL;
    const struct view *info;
    const struct view *lower =
        op_cholesky(frame, as_matrices(frame, call_wide(&call, matrices)), &info);
    lower =
        op_reshape(frame, unless_failed(frame, lower, info, "a matrix is not positive definite"),
                   &matrices->view.layout);
    struct node *node = call_record(&call, lower, cholesky_gradient);
    if (node)
        node_save(node, SAVED_RESULT, lower);
    return call_end(&call, lower);
}
