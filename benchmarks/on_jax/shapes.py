"""The shapes of two zoo models' weights, since the models themselves need TensorFlow."""

type Shapes = list[tuple[int, ...]]


def resnet50() -> Shapes:
    kernels, inputs = [(7, 7, 3, 64)], 64
    for filters, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        outputs = 4 * filters
        kernels.append((1, 1, inputs, outputs))
        for _ in range(blocks):
            kernels += [(1, 1, inputs, filters), (3, 3, filters, filters), (1, 1, filters, outputs)]
            inputs = outputs
    return [*kernels, *(2 * [kernel[-1:] for kernel in kernels]), (inputs, 1000), (1000,)]


def gnmt() -> Shapes:
    words, units = 32_000, 1024
    shapes = [(words, units), (words, units), (words,), *(2 * [(units, units), (units,)]), ()]
    for inputs in 5 * [units] + 4 * [2 * units]:
        shapes += [(inputs, 4 * units), (units, 4 * units), (4 * units,)]
    return shapes
