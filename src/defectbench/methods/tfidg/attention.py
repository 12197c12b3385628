"""The decoder's self-attention, extended to the reference and the normal image."""

from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

HIDDEN = -1e4


@dataclass
class AttentionState:
    """Set by the sampling loop before each U-Net call. Maps are (B, 1, h, w) at the latent's size."""

    record: str = ""
    """The branch whose keys and values this call stores: `reference` or `normal`."""
    memory: dict[tuple[str, int], tuple[Tensor, Tensor]] = field(default_factory=dict)
    reference_mask: Tensor | None = None
    """The reference's cells that queries may attend to."""
    prior: Tensor | None = None
    """g of Eq. 17."""
    gate: Tensor | None = None
    """M_roi of Eq. 25."""


class ExtendedAttention:
    def __init__(self, state: AttentionState, layer: int, shares_texture: bool) -> None:
        self.state, self.layer, self.shares_texture = state, layer, shares_texture

    def __call__(
        self, attn: Any, hidden_states: Tensor, encoder_hidden_states: None = None, attention_mask: None = None
    ) -> Tensor:
        query, key, value = (
            project(hidden_states).unflatten(2, (attn.heads, -1)).transpose(1, 2)
            for project in (attn.to_q, attn.to_k, attn.to_v)
        )
        if self.state.record:
            self.state.memory[self.state.record, self.layer] = key, value
            out = F.scaled_dot_product_attention(query, key, value)
        else:
            out = self._extended(query, key, value)
        return attn.to_out[0](out.transpose(1, 2).flatten(2))

    def _extended(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        state, tokens = self.state, query.shape[2]
        zeros = query.new_zeros(len(query), 1, tokens, 1)
        prior = zeros if state.prior is None else _per_token(state.prior, tokens, F.adaptive_avg_pool2d)
        sets = [(key, value, prior, zeros)]
        if self.shares_texture and (normal := state.memory.get(("normal", self.layer))):
            sets.append((*normal, zeros, zeros))
        own = biased_attention(query, prior, sets)
        reference = state.memory.get(("reference", self.layer))
        if reference is None or state.reference_mask is None:
            return own
        inside = _per_token(state.reference_mask, tokens, F.adaptive_max_pool2d)
        # A small defect has few tokens. The bias gives them together the weight of the image's own.
        bias = torch.where(inside > 0, (tokens / inside.sum(2, keepdim=True).clamp(min=1)).log(), HIDDEN)
        extended = biased_attention(query, prior, [*sets, (*reference, zeros, bias)])
        if state.gate is None:
            return extended
        return own + (_per_token(state.gate, tokens, F.adaptive_max_pool2d) + 1e-6).to(own) * (extended - own)


def biased_attention(query: Tensor, prior: Tensor, sets: list[tuple[Tensor, Tensor, Tensor, Tensor]]) -> Tensor:
    """softmax(q kᵀ / sqrt(d) + g_q g_kᵀ + b_k) v (Eq. 17), over sets of (k, v, g_k, b_k).

    Both biases have rank one, so they ride in two extra channels and no tokens × tokens matrix is built.
    """
    heads, width = query.shape[1], query.shape[3]

    def widen(main: Tensor, *extra: Tensor) -> Tensor:
        wide = torch.cat([main, *(e.to(main).expand(-1, heads, -1, -1) for e in extra)], 3)
        return F.pad(wide, (0, width + 8 - wide.shape[3]))  # fused kernels want a multiple of 8

    queries = widen(query * width**-0.5, prior, torch.ones_like(prior))
    keys = torch.cat([widen(k, g, b) for k, _, g, b in sets], 2)
    values = torch.cat([widen(v) for _, v, _, _ in sets], 2)
    return F.scaled_dot_product_attention(queries, keys, values, scale=1.0)[..., :width]


def _per_token(values: Tensor, tokens: int, pool: Any) -> Tensor:
    height, width = values.shape[2:]
    while height * width > tokens:
        height, width = -(-height // 2), -(-width // 2)
    return pool(values, (height, width)).flatten(2)[..., None]


def instrument(unet: Any, state: AttentionState, features: list[Tensor]) -> None:
    """Extend the decoder's self-attention, and have each call leave its two feature maps in `features`.

    Layers are chosen by role: features come from the first decoder block that has attention, and the
    later ones share texture (or that one, if it is the only one).
    """
    blocks = [block for block in unet.up_blocks if hasattr(block, "attentions")]
    layers = [
        (transformer.attn1, block is not blocks[0] or len(blocks) == 1)
        for block in blocks
        for attention in block.attentions
        for transformer in attention.transformer_blocks
    ]
    for index, (layer, shares_texture) in enumerate(layers):
        layer.set_processor(ExtendedAttention(state, index, shares_texture))
    unet.register_forward_pre_hook(lambda *_: features.clear())
    blocks[0].attentions[1].register_forward_hook(lambda _m, _i, out: features.append(out[0]))
    blocks[0].register_forward_hook(lambda _m, _i, out: features.append(out))
