source: net:build
arguments: {channels: 3}
weights: colour.safetensors
input_size: 4
mean: [0.5, 0.5, 0.5]
std: [0.25, 0.25, 0.25]
