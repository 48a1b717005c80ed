/* MPSMatrix and MPSMatrixMultiplication, with the conditions that their headers state. */
#include "shaders.h"

#include <immintrin.h>

enum { FLOAT16 = 0x10000010, FLOAT32 = 0x10000020 };

struct descriptor {
    struct object object;
    struct matrix_shape shape;
};

struct matrix {
    struct object object;
    struct matrix_shape shape;
    struct binding place;
};

struct multiplication {
    struct object object;
    struct device *device;
    struct product product;
};

static NSUInteger element_bytes(const struct matrix_shape *shape) {
    return (shape->type & 0xff) / 8;
}

static struct descriptor *descriptor_with(void *class, SEL selector, NSUInteger rows,
                                          NSUInteger columns, NSUInteger row_bytes, uint32_t type) {
    expect(class, &descriptor_factory);
    struct matrix_shape shape = {rows, columns, row_bytes, type};
    REQUIRE(type == FLOAT16 || type == FLOAT32, "%s %#x is no type that can be multiplied",
            selector, type);
    REQUIRE(rows && columns && row_bytes % element_bytes(&shape) == 0 &&
                row_bytes >= columns * element_bytes(&shape),
            "%s rowBytes must be whole elements, and hold a row", selector);
    struct descriptor *descriptor = create(&descriptor_class, sizeof *descriptor);
    descriptor->shape = shape;
    return autorelease(descriptor);
}

static struct matrix *allocate_matrix(void) { return create(&matrix_class, sizeof(struct matrix)); }

static struct matrix *initialize_matrix(struct matrix *matrix, SEL selector, void *object,
                                        NSUInteger offset, void *descriptor) {
    struct buffer *buffer = expect(object, &buffer_class);
    const struct matrix_shape *shape =
        &((struct descriptor *)expect(descriptor, &descriptor_class))->shape;
    NSUInteger length =
        (shape->rows - 1) * shape->row_bytes + shape->columns * element_bytes(shape);
    REQUIRE(offset % element_bytes(shape) == 0 && offset + length <= buffer->length,
            "%s the buffer does not hold the matrix", selector);
    matrix->shape = *shape;
    copy_binding(&matrix->place, (struct binding){buffer, offset, length});
    return matrix;
}

static void destroy_matrix(void *matrix) { clear_binding(&((struct matrix *)matrix)->place); }

static struct multiplication *allocate_multiplication(void) {
    return create(&multiplication_class, sizeof(struct multiplication));
}

static struct multiplication *initialize_multiplication(struct multiplication *kernel, SEL selector,
                                                        void *device, BOOL transposes_left,
                                                        BOOL transposes_right, NSUInteger rows,
                                                        NSUInteger columns, NSUInteger depth,
                                                        double alpha, double beta) {
    REQUIRE(rows && columns && depth, "%s a size is zero", selector);
    kernel->device = retain(expect(device, &device_class));
    kernel->product = (struct product){
        {transposes_left, transposes_right}, rows, columns, depth, (float)alpha, (float)beta};
    return kernel;
}

static void destroy_multiplication(void *kernel) {
    release(((struct multiplication *)kernel)->device);
}

static void encode(struct multiplication *kernel, SEL selector, void *object, void *left,
                   void *right, void *result) {
    struct command_buffer *commands = expect(object, &command_buffer_class);
    REQUIRE(commands->status == NOT_ENQUEUED && !commands->is_encoding &&
                commands->device == kernel->device,
            "%s needs an open command buffer of its device, with no encoder", selector);
    struct product product = kernel->product;
    const NSUInteger needed[][2] = {{product.rows, product.depth},
                                    {product.depth, product.columns},
                                    {product.rows, product.columns}};
    void *matrices[] = {left, right, result};
    struct command *command = add_command(commands);
    for (int i = 0; i < 3; i++) {
        const struct matrix *matrix = expect(matrices[i], &matrix_class);
        bool transposed = i < 2 && product.transposes[i];
        product.shapes[i] = matrix->shape;
        REQUIRE(matrix->shape.rows >= needed[i][transposed] &&
                    matrix->shape.columns >= needed[i][!transposed],
                "%s a matrix is too small", selector);
        REQUIRE(matrix->shape.type == product.shapes[0].type, "%s mixed types are not documented",
                selector);
        copy_binding(&command->bindings[i], matrix->place);
    }
    command->product = product;
    order_commands(commands);
}

static char *place_of(const struct command *command, int matrix, NSUInteger row,
                      NSUInteger column) {
    const struct matrix_shape *shape = &command->product.shapes[matrix];
    bool transposed = matrix < 2 && command->product.transposes[matrix];
    return command->bindings[matrix].buffer->bytes + command->bindings[matrix].offset +
           (transposed ? column : row) * shape->row_bytes +
           (transposed ? row : column) * element_bytes(shape);
}

__attribute__((target("f16c"))) static inline float
element(const struct command *command, int matrix, NSUInteger row, NSUInteger column) {
    const void *place = place_of(command, matrix, row, column);
    return command->product.shapes[0].type == FLOAT32 ? *(const float *)place
                                                      : _cvtsh_ss(*(const uint16_t *)place);
}

/* Apple does not say in what precision it sums. */
__attribute__((target("f16c"))) void run_product(const struct command *command) {
    const struct product *product = &command->product;
    bool is_narrow = product->shapes[0].type == FLOAT16,
         sums_narrow = is_narrow && has_fault(NARROW_SUMS);
    for (NSUInteger row = 0; row < product->rows; row++) {
        for (NSUInteger column = 0; column < product->columns; column++) {
            float sum = 0;
            for (NSUInteger term = 0; term < product->depth; term++) {
                sum += element(command, 0, row, term) * element(command, 1, term, column);
                sum = sums_narrow ? _cvtsh_ss(_cvtss_sh(sum, 0)) : sum;
            }
            sum = product->alpha * sum +
                  (product->beta != 0 ? product->beta * element(command, 2, row, column) : 0);
            if (is_narrow)
                *(uint16_t *)place_of(command, 2, row, column) = _cvtss_sh(sum, 0);
            else
                *(float *)place_of(command, 2, row, column) = sum;
        }
    }
}

const struct class descriptor_factory = {
    "MPSMatrixDescriptor",
    (const struct method[]){
        METHOD("matrixDescriptorWithRows:columns:rowBytes:dataType:", "@QQQI", descriptor_with),
        {0}}};
const struct class descriptor_class = {"MPSMatrixDescriptor", (const struct method[]){{0}}};
const struct class matrix_factory = {
    "MPSMatrix", (const struct method[]){METHOD("alloc", "@", allocate_matrix), {0}}};
const struct class matrix_class = {
    "MPSMatrix",
    (const struct method[]){METHOD("initWithBuffer:offset:descriptor:", "@@Q@", initialize_matrix),
                            {0}},
    destroy_matrix, .short_lived = true};
const struct class multiplication_factory = {
    "MPSMatrixMultiplication",
    (const struct method[]){METHOD("alloc", "@", allocate_multiplication), {0}}};

static const struct method multiplication_methods[] = {
    METHOD("initWithDevice:transposeLeft:transposeRight:resultRows:resultColumns:interiorColumns:"
           "alpha:beta:",
           "@@ccQQQdd", initialize_multiplication),
    METHOD("encodeToCommandBuffer:leftMatrix:rightMatrix:resultMatrix:", "v@@@@", encode),
    {0}};
const struct class multiplication_class = {"MPSMatrixMultiplication", multiplication_methods,
                                           destroy_multiplication};
