steps: 60
batch_size: 256
learning_rate: 0.1
checkpoint_every: 10
