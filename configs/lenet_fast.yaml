# The quickest way to LeNet's target on a CPU that the trials found.
extends: lenet
epochs: 2
base_batch_size: 256
batch_size: 256
optimizer: soap
optimizers:
  soap:
    {learning_rate: 5e-3, weight_decay: 0.05, refresh_steps: 30, max_side: 400, global_clipnorm: 1}
date: {base_warmup_epochs: 0.2}
