import copy

import pytest
import torch

from defectbench.methods.backbones.adapters import ATTENTION, CONVOLUTIONS, add_lora
from defectbench.methods.backbones.mini_networks import TEXT_WIDTH, untrained_mini
from defectbench.networks.replay import Replay


@pytest.mark.parametrize("rank", [0, 2])
def test_training_through_a_replay_ends_on_the_same_bits(rank):
    stock = untrained_mini().unet
    if rank:
        add_lora(stock, rank, ATTENTION + CONVOLUTIONS)
    else:
        stock.requires_grad_(True)
    start, ours = copy.deepcopy(stock), copy.deepcopy(stock)
    for call, unet in (stock, stock), (Replay(ours), ours):
        torch.manual_seed(0)
        optimizer = torch.optim.SGD(unet.parameters(), 0.1)
        for side in 8, 8, 7, 8:
            latents = torch.randn(2, unet.config.in_channels, side, side).contiguous(memory_format=torch.channels_last)
            optimizer.zero_grad()
            call(latents, torch.randint(1000, (2,)), torch.randn(2, 5, TEXT_WIDTH)).sample.square().mean().backward()
            optimizer.step()
    torch.testing.assert_close(ours.state_dict(), stock.state_dict(), rtol=0, atol=0)
    assert not all(map(torch.equal, ours.parameters(), start.parameters()))
