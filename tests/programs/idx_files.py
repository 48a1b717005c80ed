"""A learnable data set in MNIST's format: each class is a bright patch at its own place."""

import random
import struct

TRAIN_IMAGES, TRAIN_LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
TEST_IMAGES, TEST_LABELS = "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"
NAMES = [TRAIN_IMAGES, TRAIN_LABELS, TEST_IMAGES, TEST_LABELS]
SIDE = 28
DIMMED = bytes(value // 4 for value in range(256))


def idx(sizes, content, element_type=0x08):
    return struct.pack(f">2x2B{len(sizes)}I", element_type, len(sizes), *sizes) + content


def draw(label, generator):
    image = bytearray(generator.randbytes(SIDE * SIDE).translate(DIMMED))
    top, left = 2 + 8 * (label // 4), 2 + 6 * (label % 4)
    for row in range(top, top + 6):
        image[row * SIDE + left : row * SIDE + left + 6] = b"\xff" * 6
    return image


def make_files(train, test):
    generator = random.Random(0)
    contents = []
    for count in (train, test):
        # Sorted by class, so that training goes badly unless it shuffles.
        labels = bytes(10 * position // count for position in range(count))
        images = b"".join(draw(label, generator) for label in labels)
        contents += [idx([count, SIDE, SIDE], images), idx([count], labels)]
    return dict(zip(NAMES, contents, strict=True))


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder
