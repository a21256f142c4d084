from torch import nn


def build(channels):
    return nn.Sequential(nn.Conv2d(channels, 3, 4), nn.Flatten())
