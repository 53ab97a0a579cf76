# The quickest way to the LSTM's target on a CPU that the trials found.
extends: mnist_lstm
epochs: 2
base_batch_size: 512
batch_size: 512
optimizer: soap
optimizers:
  soap: {learning_rate: 0.012, weight_decay: 0.1, refresh_steps: 10, global_clipnorm: 1}
date: {base_warmup_epochs: 0.2}
