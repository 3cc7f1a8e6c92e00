"""Layers that several networks share."""

from torch import Tensor, nn


def conv_bn_relu(inputs: int, outputs: int, stride: int = 1, dilation: int = 1, kernel: int = 3) -> nn.Sequential:
    """Padded so that only the stride changes the size."""
    conv = nn.Conv2d(inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def imagenet_normalised(images: Tensor) -> Tensor:
    """From (images, height, width, 3) in 0 to 1, to channels first."""
    mean, spread = (images.new_tensor(values) for values in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
    return ((images - mean) / spread).permute(0, 3, 1, 2)
