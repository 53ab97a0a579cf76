# An LSTM over MNIST's rows. The AdamW baseline was tuned at batch 128 only.
workload: mnist_lstm
target: 0.987
epochs: 30
num_examples: 60000
base_batch_size: 128
batch_size: 8192
core_share: 0.5
optimizer: adamw
optimizers:
  adamw: {learning_rate: 2e-3, weight_decay: 0.1, global_clipnorm: 1}
  soap: {learning_rate: 6e-3, weight_decay: 0.03, global_clipnorm: 1}
baseline: {schedule: linear}
