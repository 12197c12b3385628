"""The rows of each paper's ablation tables, as changes to the full method."""

from defectbench.benchmark.config.settings import Changes


def _off(*switches: str) -> Changes:
    return dict.fromkeys(switches, "false")


_TEXTURE, _MASK = ("gpp_train", "gpp_sample"), ("mask_gpp_train", "mask_gpp_sample")

ABLATIONS: dict[str, list[Changes]] = {
    "magic": [
        # Table 5, from the plain inpainter up. Its first three rows are also rows of Table 6.
        _off(*_MASK, *_TEXTURE, "sag", "cama"),
        _off(*_TEXTURE, "sag", "cama"),
        _off("sag", "cama"),
        _off("cama"),
        # Table 6: perturbation at inference alone, of masks and of textures.
        _off("mask_gpp_train", *_TEXTURE, "sag", "cama"),
        _off("gpp_train", "sag", "cama"),
    ],
    "tfidg": [  # Table 14
        _off("fdg", "caf", "esc", "sra"),
        _off("caf", "esc", "sra"),
        _off("fdg", "esc", "sra"),
        _off("esc", "sra"),
        _off("fdg", "caf"),
        _off("sra"),
    ],
    "aliaug": [_off("paired")],
}
