source: net:build
arguments: {channels: 1}
weights: grey.safetensors
input_size: 16
mean: [0.5]
std: [0.1]
