import copy

import pytest
import torch
from diffusers import UNet2DConditionModel

from defectbench.networks.streamline import streamline


@pytest.mark.parametrize("size", [(8, 20), (7, 19)])
def test_a_streamlined_unet_has_the_stock_output_and_gradients(size):
    torch.manual_seed(0)
    stock = UNet2DConditionModel(
        block_out_channels=(8, 16),
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        layers_per_block=1,
        cross_attention_dim=8,
        attention_head_dim=2,
        norm_num_groups=2,
    )
    ours, inputs = streamline(copy.deepcopy(stock)), (torch.randn(2, 4, *size), 500, torch.randn(2, 5, 8))
    outputs = [network(*inputs).sample for network in (ours, stock)]
    torch.testing.assert_close(*outputs)
    for output in outputs:
        output.square().mean().backward()
    torch.testing.assert_close(*([p.grad for p in network.parameters()] for network in (ours, stock)))
