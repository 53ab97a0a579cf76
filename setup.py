from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="date-tf",
    version="0.1.0",
    description="Large-batch training for TensorFlow and Keras 3 that needs no retuning",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license_expression="MIT",
    # Not 3.14, as in `.python-version`: the TPU builds of TensorFlow need 3.12.
    python_requires=">=3.12",
    # The recipes go inside `trainers`, so that `configs` never becomes an import name.
    packages=[
        *find_packages(include=["date_tf*", "model_zoo*", "trainers*"]),
        "trainers.recipes",
    ],
    package_dir={"trainers.recipes": "configs"},
    package_data={"trainers.recipes": ["*.yaml"], "date_tf": ["py.typed"]},
    install_requires=[
        "absl-py>=2.5",
        "filelock>=4.7",
        "importlib_resources",  # tensorflow-datasets imports it without asking for it
        "keras>=3.16,<4",
        "matplotlib>=3.11",
        "numpy<2.6",  # TensorFlow 2.22 accepts 2.6, but fails to import on it.
        "pillow>=13.1",
        "ruamel.yaml>=0.19",
        "sacrebleu>=2.6",
        "sentencepiece>=0.2.3",
        "tensorboard",
        "tensorflow>=2.19",  # The TPU builds are 2.19 and 2.20.
        "tensorflow-datasets>=4.9.10",
        "tqdm>=4.70",
    ],
    extras_require={
        "demo": ["scikit-learn>=1.10"],
        "official": ["tf-models-official==2.20.*"],
        "text": ["tensorflow-text"],
        # Later 1.x releases of google-api-core cap protobuf below what TensorFlow needs.
        "tpu": ["cloud-tpu-client==0.10", "google-api-core==1.31.5"],
        "dev": [
            "hypothesis",
            "mypy",
            "pandas",
            "pytest",
            "pytest-xdist",
            "ruff",
            "scikit-learn>=1.10",
        ],
    },
    entry_points={"console_scripts": ["date-tf = trainers.main:main"]},
)
