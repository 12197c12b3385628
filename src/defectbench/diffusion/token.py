"""A trainable word, as in textual inversion."""

from torch import Tensor, nn

from defectbench.diffusion.backbone import Backbone
from defectbench.runtime.compute import upload

PLACE = "{token}"


class Token(nn.Module):
    """`embedding` is (types, vectors, width): a new word for each defect type, which starts as `word`."""

    def __init__(self, backbone: Backbone, types: int, vectors: int = 1, word: str = "crack") -> None:
        super().__init__()
        self.backbone, self.word = backbone, self._ids(backbone, word)[0]
        self.vectors = min(vectors, backbone.tokenizer.model_max_length - 2)
        start = backbone.text_encoder.get_input_embeddings().weight[self.word].detach()
        self.embedding = nn.Parameter(start.repeat(types, self.vectors, 1))

    def forward(self, vectors: Tensor, prompt: str = PLACE) -> Tensor:
        """(B, tokens, width): the prompt's hidden states, with rows of `embedding` where it says `{token}`."""
        ids, place = self._spelled(prompt)

        def substitute(_module: nn.Module, _inputs: object, tokens: Tensor) -> Tensor:
            return tokens.slice_scatter(vectors, 1, place.start, place.stop)

        with self.backbone.text_encoder.get_input_embeddings().register_forward_hook(substitute):
            return self.backbone.text_encoder(upload([ids] * len(vectors)))[0]

    def place(self, prompt: str = PLACE) -> slice:
        """The word's positions among the prompt's tokens."""
        return self._spelled(prompt)[1]

    def _spelled(self, prompt: str) -> tuple[list[int], slice]:
        """A prompt that is too long loses its other words."""
        if prompt.count(PLACE) != 1:
            raise ValueError(f"the prompt '{prompt}' must hold {PLACE} once")
        tokenizer = self.backbone.tokenizer
        room = tokenizer.model_max_length - 2 - self.vectors
        before, after = (self._ids(self.backbone, part)[:room] for part in prompt.split(PLACE))
        words = [*before, *[self.word] * self.vectors, *after[: room - len(before)]]
        ids = [tokenizer.bos_token_id, *words, tokenizer.eos_token_id]
        padding = [tokenizer.pad_token_id] * (tokenizer.model_max_length - len(ids))
        return ids + padding, slice(1 + len(before), 1 + len(before) + self.vectors)

    @staticmethod
    def _ids(backbone: Backbone, text: str) -> list[int]:
        return backbone.tokenizer(text, add_special_tokens=False).input_ids
