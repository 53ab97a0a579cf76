# A narrow GNMT for Multi30k, sized for a CPU.
workload: gnmt
target: 25
epochs: 8
num_examples: 29000
base_batch_size: 32
batch_size: 512
# At this width the reference's small embeddings leave the first epochs on a plateau.
model: {units: 192, layers: 2, dropout: 0.15, embedding_scale: 1.5}
data: {validation: val, test: test2016, subwords: 4000, bucket_width: 2}
optimizer: soap
optimizers:
  adam: {learning_rate: 1.5e-3, beta_2: 0.98, global_clipnorm: 5}
  soap: {learning_rate: 2.5e-3, refresh_steps: 16, global_clipnorm: 5}
baseline: {schedule: linear}
