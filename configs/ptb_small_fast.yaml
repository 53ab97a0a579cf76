# The quickest way to PTB-small's target on a CPU that the trials found. Muon beat SOAP in them.
extends: ptb_small
epochs: 2
base_batch_size: 128
batch_size: 128
micro_batch_size: 64
micro_batches_at_once: 2
core_share: 0.5
model: {sampled_words: 1200}
optimizer: muon
optimizers:
  muon:
    learning_rate: 7e-3
    momentum: 0.9
    weight_decay: 0.1
    adam_weight_decay: 0.1
    exclude_layers: [softmax, dense]
    global_clipnorm: 5
date: {base_warmup_epochs: 0.2}
