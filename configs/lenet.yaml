# LeNet on MNIST, with the RMSprop baseline of the paper's talk.
workload: lenet
target: 0.992
epochs: 30
num_examples: 60000
base_batch_size: 256
batch_size: 8192
core_share: 0.5
optimizer: rmsprop
optimizers:
  rmsprop: {learning_rate: 1e-3}
  adagrad: {learning_rate: 0.03}
  lars: {learning_rate: 0.03, trust_coefficient: 0.1, weight_decay: 1e-4}
  soap: {learning_rate: 4e-3}
