"""Export torchvision's ResNet-50, with seeded random weights and a dynamic batch. It needs torchvision.

python -m tests.benchmarks.export_resnet50 FILE.onnx
"""

import sys

import torch
import torchvision

if __name__ == "__main__":
    torch.manual_seed(0)
    torch.onnx.export(
        torchvision.models.resnet50().eval(),
        (torch.zeros(1, 3, 224, 224),),
        sys.argv[1],
        input_names=["input"],
        output_names=["logits"],
        dynamic_axes={"input": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )
