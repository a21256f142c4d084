source: net:build
arguments: {channels: 1}
weights: grey.safetensors
input_size: 4
mean: [0.5]
std: [0.25]
