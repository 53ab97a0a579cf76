import json
import textwrap

import numpy as np
import pytest
import samples
import tensorflow as tf

HEAD = """
import keras
import numpy as np
from keras import layers
from model_zoo import Workload

rng = np.random.default_rng(0)
z, a = rng.normal(size=(2, 96, 3)).astype("float32")
y = (z[:, 0] > 0).astype("int32")

class Own(Workload):
    loss = "binary_crossentropy"

    def build_model(self):
        return keras.Sequential([keras.Input((3,)), layers.Dense(1, "sigmoid")])

    def load(self, split):
        return z, y
"""
CONFIG = """
workload: own.py
epochs: 4
base_batch_size: 8
batch_size: 16
optimizer: adam
optimizers: {adam: {learning_rate: 0.03}}
"""
SHAPES = {
    "named data for listed inputs": """
        def build_model(self):
            inputs = [keras.Input((3,), name=name) for name in "za"]
            return keras.Model(inputs, layers.Dense(1, "sigmoid")(layers.Concatenate()(inputs)))

        def load(self, split):
            return {"z": z, "a": a, "unused": a}, y
    """,
    "a subclass with a penalty": """
        metric = "loss"

        def build_model(self):
            class Net(keras.Model):
                def __init__(self):
                    super().__init__()
                    self.head = layers.Dense(1, "sigmoid", kernel_regularizer="l2")

                def call(self, inputs):
                    return self.head(inputs["z"] - 0.1 * inputs["a"])

            model = Net()
            model({"z": z, "a": a})
            return model

        def load(self, split):
            return {"z": z, "a": a}, y
    """,
    "masked steps": """
        loss, metric = "sparse_categorical_crossentropy", "loss"

        def build_model(self):
            embedding = layers.Embedding(3, 4, mask_zero=True)
            return keras.Sequential([keras.Input((3,)), embedding, layers.Dense(3, "softmax")])

        def load(self, split):
            words = np.digitize(z, [0, 0.7])
            return words, words
    """,
    "no labels": """
        loss, metric = None, "loss"

        def build_model(self):
            dense = layers.Dense(2, activity_regularizer="l2")
            return keras.Sequential([keras.Input((3,)), dense])

        def load(self, split):
            return z.tolist(), None
    """,
}


@pytest.fixture
def train(cli, tmp_path):
    def run(body, *flags):
        (tmp_path / "own.py").write_text(HEAD + textwrap.indent(textwrap.dedent(body), "    "))
        (tmp_path / "own.yaml").write_text(CONFIG)
        cli("train", "--config=own.yaml", "--model_dir=run", *flags)
        return samples.result(tmp_path / "run")

    return run


def exported_score(cli):
    cli("export", "--model_dir=run", "--output=export")
    return float(cli("evaluate", "--model_dir=export").split()[-1])


@pytest.mark.parametrize("shape", SHAPES)
def test_an_export_scores_as_its_run_did(shape, train, cli):
    assert train(SHAPES[shape])["test"] == pytest.approx(exported_score(cli), rel=1e-4)


def test_several_outputs_are_served_by_name(train, cli):
    result = train("""
        loss, metric = {"sign": "binary_crossentropy", "copy": "mse"}, "loss"

        def build_model(self):
            x = keras.Input((3,))
            outputs = {"sign": layers.Dense(1, "sigmoid")(x), "copy": layers.Dense(3)(x)}
            return keras.Model(x, outputs)

        def load(self, split):
            return z, {"sign": y, "copy": z}
    """)
    assert result["test"] == pytest.approx(exported_score(cli), rel=1e-4)
    served = tf.saved_model.load("export").signatures["serving_default"](inputs=tf.ones((2, 3)))
    shapes = {name: np.shape(tensor) for name, tensor in served.items()}
    assert shapes == {"outputs_sign": (2, 1), "outputs_copy": (2, 3)}


def test_an_exports_score_is_of_what_it_serves(train, cli):
    result = train("""
        def serving_function(self, model):
            serve, specs = super().serving_function(model)
            return lambda x: {"outputs": 1 - serve(x)["outputs"]}, specs
    """)
    assert result["test"] > 0.7
    assert exported_score(cli) == pytest.approx(1 - result["test"], abs=1e-5)


@pytest.mark.parametrize(
    ("line", "name", "best"),
    [
        ('metric = "loss"', "loss", min),
        ('metric = "mae"', "mae", min),
        ("loss = metric = keras.losses.mean_squared_error", "mean_squared_error", min),
        ('metric = keras.metrics.AUC(name="area")', "area", max),
        ('metric, higher_is_better = "mae", True', "mae", max),
    ],
)
def test_keep_best_knows_which_way_is_better(line, name, best, train, tmp_path):
    result = train(line, "--tune", "--set=keep_best=true")
    lines = (tmp_path / "run" / "metrics.jsonl").read_text().splitlines()
    scores = [json.loads(line)[f"validation_{name}"] for line in lines]
    assert result["metric"] == name and result["higher_is_better"] is (best is max)
    assert result["validation"] == pytest.approx(best(scores))
