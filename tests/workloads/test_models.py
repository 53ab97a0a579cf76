"""The zoo's faster layers against stock Keras's, and its sizes against the references'."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
import toys

from model_zoo.common import products
from model_zoo.common.dropout import Dropout
from model_zoo.common.lstm import Lstm
from model_zoo.common.products import project
from model_zoo.common.softmax import WordSoftmax
from model_zoo.gnmt.beam_search import _likeliest, beam_search
from model_zoo.gnmt.model import Gnmt
from model_zoo.gnmt.subwords import END, PAD, padded
from model_zoo.lenet import PooledConvolution
from model_zoo.mnist_lstm import ProjectedLstm
from model_zoo.ptb.model import LanguageModel
from model_zoo.ptb.sampling import WordSample
from model_zoo.resnet50.layers import Conv2D
from model_zoo.resnet50.model import resnet
from trainers.config import loading

RNG = np.random.default_rng(0)


def noise(*shape):
    return tf.constant(RNG.normal(size=shape), tf.float32)


def with_gradients(function, inputs, layer):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = function(*inputs)
        loss = sum(tf.reduce_sum(tf.sin(each)) for each in outputs)
    gradients = tape.gradient(loss, [*inputs, *layer.trainable_weights])
    return [*outputs, *map(tf.convert_to_tensor, gradients)]


def randomised(layer):
    layer.set_weights([noise(*weight.shape).numpy() / 2 for weight in layer.weights])
    return layer


@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_product_is_the_same_however_its_kernel_is_spaced(jit_compile):
    layer = keras.layers.Dense(1024, use_bias=False)
    layer.build((3,))

    @tf.function(input_signature=[tf.TensorSpec([None, 2, 3])], jit_compile=jit_compile)
    def found(x):
        return with_gradients(lambda x: [project(x, layer.kernel)], [x], layer)

    for rows in (1, 20, 200):
        x = noise(rows, 2, 3)
        toys.assert_close(found(x), with_gradients(lambda x: [layer(x)], [x], layer), 1e-3)


@pytest.fixture
def panels_for_any_kernel(monkeypatch):
    monkeypatch.setattr(products, "uses_onednn", lambda: True)
    monkeypatch.setattr(products, "_LARGE_KERNEL", 0)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_an_lstm_trains_the_same_with_its_kernel_in_panels(panels_for_any_kernel, jit_compile):
    layer = Lstm(3, 128, 0.1)

    def results(x, training):
        return with_gradients(lambda x: layer(x, training=training), [x], layer)

    signature = [tf.TensorSpec([4, None, 3])]
    found = tf.function(lambda x: results(x, True), signature, jit_compile=jit_compile)
    for rows in (1, 2, 12, 13):
        x = noise(4, rows, 3)
        toys.assert_close(found(x), results(x, False), 1e-4)


@pytest.mark.parametrize("training", [False, True])
def test_panels_stay_out_of_what_is_exported(panels_for_any_kernel, training):
    layer = Lstm(3, 16, 0.1)
    run = tf.function(lambda x: layer(x, training=training))
    graph = run.get_concrete_function(tf.TensorSpec([4, None, 3])).graph
    assert ("BatchMatMul" in str(graph.as_graph_def())) == training


@pytest.mark.parametrize("training", [False, True])
def test_the_lstm_is_keras_lstm(training):
    ours, stock = (
        randomised(Lstm(3, 4, 0.1)),
        keras.layers.LSTM(4, return_sequences=True, return_state=True),
    )
    stock.build((None, 5, 3))
    stock.set_weights(ours.get_weights())

    def reference(x, state):
        outputs, *last = stock(tf.transpose(x, [1, 0, 2]), tf.unstack(state, axis=1))
        return tf.transpose(outputs, [1, 0, 2]), tf.stack(last, 1)

    inputs = [noise(5, 2, 3), noise(2, 2, 4)]
    found = with_gradients(lambda *given: ours(*given, training=training), inputs, ours)
    toys.assert_close(found, with_gradients(reference, inputs, stock))


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize("training", [False, True])
def test_the_softmax_is_keras_cross_entropy(smoothing, training):
    layer, labels, inputs = (
        randomised(WordSoftmax(4, 7, 0.1)),
        RNG.integers(0, 7, (3, 5)),
        [noise(3, 5, 4)],
    )

    def reference(x):
        logits = tf.einsum("tbu,wu->tbw", x, layer.kernel) + layer.bias
        return [
            keras.losses.categorical_crossentropy(tf.one_hot(labels, 7), logits, True, smoothing)
        ]

    found = with_gradients(
        lambda x: [layer(x, labels, smoothing=smoothing, training=training)], inputs, layer
    )
    toys.assert_close(found, with_gradients(reference, inputs, layer))


@pytest.mark.parametrize("jit_compile", [False, True])
def test_dropout_drops_its_share_anew_each_time_and_keeps_the_mean(jit_compile):
    layer, ones = Dropout(0.65, seed=0), tf.ones([3, 33_333])
    dropped = tf.function(lambda x: layer(x, training=True), jit_compile=jit_compile)
    first, second = (dropped(ones).numpy() for _ in range(2))
    toys.assert_close(np.unique(first), [0, 1 / 0.35])
    assert first.mean() == pytest.approx(1, abs=0.02)
    assert (first * second).mean() == pytest.approx(1, abs=0.04)
    assert (first[:, 1:] * first[:, :-1]).mean() == pytest.approx(1, abs=0.04)
    np.testing.assert_array_equal(layer(ones), ones)


def test_a_sample_of_all_the_words_is_the_softmax():
    layer, sample = randomised(WordSoftmax(4, 7, 0.1)), WordSample(7, 7)
    labels, inputs = RNG.integers(0, 7, (3, 5), "int32"), [noise(3, 5, 4)]

    def sampled(x):
        return [sample(x, labels, *map(tf.convert_to_tensor, layer.weights))]

    expected = with_gradients(lambda x: [layer(x, labels)], inputs, layer)
    toys.assert_close(with_gradients(sampled, inputs, layer), expected)


def test_the_sampled_loss_is_least_at_the_true_word_frequencies():
    keras.utils.set_random_seed(0)
    counts, sample = np.array([9, 7, 1, 5, 2, 1, 4, 1, 3, 2, 1, 4]), WordSample(12, 3)
    labels = np.repeat(np.arange(12, dtype="int32"), counts)[None]

    @tf.function(autograph=False)
    def mean_gradient(bias):
        def draw(_):
            losses = sample(tf.zeros([*labels.shape, 1]), labels, tf.zeros([12, 1]), bias)
            return tf.convert_to_tensor(tf.gradients(tf.reduce_mean(losses), bias)[0])

        return tf.reduce_mean(tf.map_fn(draw, tf.zeros(4000), parallel_iterations=1), 0)

    assert np.abs(mean_gradient(np.log(counts, dtype="float32"))).max() < 0.01
    assert np.abs(mean_gradient(np.zeros(12, "float32"))).max() > 0.1


def test_the_resnets_layers_are_keras_layers():
    ours, stock = resnet(3, 16, [1, 1], 2, 0), resnet(3, 16, [1, 1], 2, 0, keras.layers)
    stock.set_weights(randomised(ours).get_weights())
    images = RNG.integers(0, 255, (4, 16, 16, 3), "uint8")
    found, expected = (
        with_gradients(lambda m=m: [m(images, training=True)], [], m) + m.get_weights()
        for m in (ours, stock)
    )
    toys.assert_close(found, expected, 1e-3)


@pytest.mark.parametrize(
    ("ours", "stock", "shape"),
    [
        (
            PooledConvolution(3, 5),
            [keras.layers.Conv2D(3, 5, activation="relu"), keras.layers.MaxPooling2D()],
            (12, 12, 2),
        ),
        (
            PooledConvolution(3, (3, 4)),
            [keras.layers.Conv2D(3, (3, 4), activation="relu"), keras.layers.MaxPooling2D()],
            (9, 7, 2),
        ),
        (ProjectedLstm(4), [keras.layers.Dense(4, use_bias=False), keras.layers.LSTM(4)], (6, 3)),
    ],
)
@pytest.mark.parametrize("training", [False, True])
def test_the_mnist_layers_are_stock_layers_rearranged(ours, stock, shape, training):
    ours, stock = (keras.Sequential([keras.Input(shape), *each]) for each in ([ours], stock))
    stock.set_weights(randomised(ours).get_weights())
    inputs = [noise(2, *shape)]
    toys.assert_close(
        *(
            with_gradients(lambda x, m=m: [m(x, training=training)], inputs, m)
            for m in (ours, stock)
        ),
        1e-4,
    )


@pytest.mark.parametrize(
    ("build", "parameters"),
    [
        (lambda: LanguageModel(10_000, 1, 200, 2, 0, 0.1), 4_651_600),
        (
            lambda: LanguageModel(10_000, 1, layers=2, **loading.load("ptb_large")["model"]),
            66_022_000,
        ),
        # PyTorch's nine LSTMs have a second bias each.
        (lambda: Gnmt(32_320, 1024, 4, 0.2, 0.1), 160_671_297 - 9 * 4096),
        (lambda: resnet(1000, 224, [3, 4, 6, 3], 64, 1e-4), 25_557_032),
    ],
)
def test_full_sizes(build, parameters):
    with keras.StatelessScope(initialize_variables=False):  # Shapes only.
        assert (
            sum(weight.shape.num_elements() for weight in build().trainable_weights) == parameters
        )
    keras.backend.clear_session()


def test_scoring_in_windows_equals_carrying_state_through_training_batches():
    model, tokens = (
        randomised(LanguageModel(9, 1, 4, 2, 0.0, 0.1)),
        RNG.integers(0, 9, (1, 41), "int32"),
    )
    loss = 0
    for start in range(0, 40, 10):
        x = {"tokens": tokens[:, start : start + 10], "first": np.array([start == 0])}
        loss += model.compute_loss(x, tokens[:, start + 1 : start + 11], model(x, training=True))
    padded_tokens = tf.pad(tokens, [[0, 0], [0, 30]])
    toys.assert_close(model.log_probability(padded_tokens, tf.constant([40])), [-loss])


def test_a_text_has_the_same_score_among_others_of_any_length():
    model, lengths = randomised(LanguageModel(9, 1, 4, 2, 0.0, 0.1)), [1, 70, 32, 33, *[31] * 8]
    tokens = tf.constant(RNG.integers(0, 9, (len(lengths), 71), "int32"))
    score = tf.function(model.log_probability, reduce_retracing=True)
    alone = [
        score(tokens[row : row + 1, : length + 1], tf.constant([length]))[0]
        for row, length in enumerate(lengths)
    ]
    toys.assert_close(score(tokens, tf.constant(lengths)), alone)


@pytest.fixture(scope="module")
def translator():
    keras.utils.set_random_seed(0)
    model = randomised(Gnmt(6, 4, 3, 0.0, 0.0))
    model.softmax.bias.assign([0, 0, 0, -1, 1, 1])
    return model


def test_beam_search_does_not_depend_on_the_batch(translator):
    rows = [[4, 5, 4, 4, END], [5, END], [4, 4, END]]
    search = tf.function(
        lambda ids: beam_search(translator, ids, 3, 0.6, 0.1),
        [tf.TensorSpec([None, None], tf.int32)],
        autograph=False,
    )
    for row, found in zip(rows, search(padded(rows)).numpy(), strict=True):
        assert list(np.trim_zeros(found)) == list(np.trim_zeros(search(padded([row])).numpy()[0]))


def log_probabilities(model, source, targets):
    x = {"source": padded([source] * len(targets)), "target": padded(targets)}
    return -(model.softmax(model(x), x["target"].T).numpy().T * (x["target"] != PAD)).sum(1)


@pytest.mark.parametrize("width", [1, 3])
def test_beam_search_is_the_textbook_search_over_the_training_model(width):
    keras.utils.set_random_seed(1)
    model = Gnmt(9, 8, 3, 0.0, 0.0)
    model.set_weights([keras.random.normal(weight.shape) for weight in model.weights])
    model.softmax.bias.assign(-2 * np.eye(9)[END])
    sources, words = [[4, 7, END], [8, END], [5, END]], [1, END, 4, 5, 6, 7, 8]

    def textbook(source):
        beams = [[]]
        for length in range(1, 2 * len(source) + 11):
            allowed = words if length < 2 * len(source) + 10 else [END]
            options = [beam for beam in beams if END in beam]
            options += [[*beam, word] for beam in beams if END not in beam for word in allowed]
            order = np.argsort(-log_probabilities(model, source, options))
            beams = [options[index] for index in order[:width]]
        penalties = [((5 + len(beam)) / 6) ** 2 for beam in beams]
        return beams[np.argmax(log_probabilities(model, source, beams) / penalties)]

    found = beam_search(model, tf.constant(padded(sources)), width, 2.0, 0.0).numpy()
    assert [list(np.trim_zeros(row)) for row in found] == list(map(textbook, sources))
    assert found.shape[1] > 4


def test_a_wide_beam_finds_the_likeliest_sentence(translator):
    source = [4, 5, END]
    options = [[*words, END] for n in range(4) for words in itertools.product([1, 4, 5], repeat=n)]
    found = beam_search(translator, tf.constant([source]), 40, 0.0, 0.0).numpy()[0]
    likeliest = options[log_probabilities(translator, source, options).argmax()]
    assert list(np.trim_zeros(found)) == likeliest


@pytest.mark.parametrize("words", [7, 12, 64, 1000])
def test_the_likeliest_words_are_found_block_by_block(words):
    chances = noise(6, words)
    for found, expected in zip(_likeliest(chances, 7), tf.math.top_k(chances, 7), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("side", [7, 8, 14])
def test_the_tiled_convolution_is_the_plain_one(side):
    layer, images = Conv2D(5, 3, padding="same", use_bias=False), noise(3, side, side, 128)
    layer.build(images.shape)
    found, expected = (
        with_gradients(lambda x, training=training: [layer(x, training=training)], [images], layer)
        for training in (True, False)
    )
    assert not np.array_equal(found[0], expected[0])
    for tiled, plain in zip(found, expected, strict=True):
        np.testing.assert_allclose(tiled, plain, atol=3e-5 * np.abs(plain).max())
