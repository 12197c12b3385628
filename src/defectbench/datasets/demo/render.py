"""Renders backlit glass vials from a seed. A defect changes no pixel outside its mask."""

from dataclasses import dataclass

import cv2
import numpy as np

from defectbench.runtime.hashing import derive_seed

DEFECT_TYPES = ("cap_dent", "crack", "particle", "stain")
HALF_WIDTH = 0.40


@dataclass(frozen=True)
class _Scene:
    """Each pixel's place on the vial: `u` across and `v` down, about -1 to 1 over the frame's shorter side."""

    u: np.ndarray
    v: np.ndarray
    pixel: float
    level: float

    def inside(self, signed_distance: np.ndarray) -> np.ndarray:
        return np.clip(0.5 - signed_distance / self.pixel, 0, 1)


def render(
    seed: int,
    defect_type: str | None = None,
    size: tuple[int, int] = (128, 128),
    defect_scale: float = 1.0,
    variant: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """A float RGB image in 0..1 and its mask. The seed fixes the vial; `variant` picks another defect on it."""
    rng = np.random.default_rng(derive_seed("vial", seed))
    pixel = 2 / min(size)
    down, across = ((np.arange(side, dtype=np.float32) - (side - 1) / 2) * pixel for side in size)
    x, y = np.meshgrid(across, down)
    tilt, zoom, (dx, dy) = (rng.uniform(-0.45, 0.45), rng.uniform(0.96, 1.04), rng.uniform(-0.07, 0.07, 2).tolist())
    cos, sin = float(np.cos(tilt) / zoom), float(np.sin(tilt) / zoom)
    scene = _Scene(cos * (x - dx) + sin * (y - dy), cos * (y - dy) - sin * (x - dx), pixel, rng.uniform(-0.05, 0.15))
    image = _vial(scene, rng)
    mask = np.zeros(size, bool)
    if defect_type is not None:
        defect_rng = np.random.default_rng(derive_seed("defect", seed, variant))
        mask, factor = _defect(scene, defect_type, defect_scale, defect_rng)
        image[mask] *= factor[mask]
    light = rng.uniform(0.78, 1.0) * (1 + rng.uniform(-0.1, 0.1) * x + rng.uniform(-0.1, 0.1) * y)
    noise = 0.008 * rng.standard_normal((*size, 1), dtype=np.float32)
    return np.clip(image * light[..., None] * rng.uniform(0.97, 1.03, 3).astype(np.float32) + noise, 0, 1), mask


def _vial(scene: _Scene, rng: np.random.Generator) -> np.ndarray:
    u, v = scene.u, scene.v
    radius = np.interp(
        v, [-0.52, -0.42, -0.34, -0.24, 0.68, 0.75, 0.78], [0.23, 0.23, 0.34, HALF_WIDTH, HALF_WIDTH, 0.37, 0.3]
    )
    wall = np.maximum(np.abs(u) - radius.astype(np.float32), np.abs(v - 0.13) - 0.65)
    glass = scene.inside(wall)
    shade = 0.93 - 0.55 * np.exp(-np.abs(wall) / 0.035) - 0.18 * np.exp(-(((v - 0.68) / 0.02) ** 2))
    for _ in range(2):  # reflections of the lamps
        shade += rng.uniform(-0.1, 0.1) * np.exp(-(((u - rng.uniform(-0.3, 0.3)) / rng.uniform(0.02, 0.06)) ** 2))
    surface = v - scene.level + 0.25 * u**2
    shade -= 0.3 * np.exp(-((surface / 0.014) ** 2))
    for _ in range(rng.integers(0, 5)):  # bubbles and droplets, which are no defects
        ring = np.hypot(u - rng.uniform(-0.3, 0.3), v - rng.uniform(-0.2, 0.62)) - rng.uniform(0.012, 0.04)
        shade -= rng.uniform(0.08, 0.25) * np.exp(-((ring / 0.012) ** 2))
    liquid = scene.inside(-surface)[..., None] * np.array([0.04, 0.09, 0.24], np.float32)
    image = 0.86 * (1 + glass[..., None] * (shade[..., None] * (1 - liquid) - 1))
    cap = scene.inside(np.maximum(np.abs(u) - 0.31, np.abs(v + 0.64) - 0.14))[..., None]
    metal = (0.75 + 0.35 * np.exp(-(((u - rng.uniform(-0.15, 0.15)) / 0.12) ** 2))) * (
        1 + 0.08 * np.sin(60 * u) * (v > -0.62)
    )
    return (image + cap * (metal[..., None] * np.array([0.24, 0.34, 0.52], np.float32) - image)).astype(np.float32)


def _defect(scene: _Scene, kind: str, scale: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The mask, and the (H, W, 3) factor on the light inside it."""
    places = {
        "cap_dent": (0.2, -0.7, -0.58),
        "crack": (0.2, -0.15, 0.45),
        "particle": (0.28, 0.3, 0.6),
        "stain": (0.2, -0.15, 0.5),
    }
    across, top, bottom = places[kind]
    u, v = scene.u - rng.uniform(-across, across), scene.v - rng.uniform(top, bottom)
    rotation = rng.uniform(0, np.pi)
    along, athwart = u * np.cos(rotation) + v * np.sin(rotation), v * np.cos(rotation) - u * np.sin(rotation)
    grain = cv2.resize(rng.standard_normal((40, 40)), u.shape[::-1], interpolation=cv2.INTER_CUBIC)
    tint = np.ones(3)
    if kind == "crack":
        length = scale * rng.uniform(0.1, 0.2)
        path = np.interp(along, np.linspace(-length, length, 6), rng.normal(0, 0.022 * scale, 6))
        mask = (np.abs(athwart - path) < max(scene.pixel, 0.02 * scale)) & (np.abs(along) < length)
        depth = rng.uniform(0.14, 0.42) * (1 + 0.3 * grain)
    else:
        low, high = {"cap_dent": (0.05, 0.085), "particle": (0.028, 0.055), "stain": (0.08, 0.15)}[kind]
        angle = np.arctan2(athwart, along)
        outline = 1 + sum(rng.uniform(0, 0.16) * np.cos(k * angle + rng.uniform(0, 6.3)) for k in (2, 3, 5))
        reach = max(1.5 * scene.pixel, scale * rng.uniform(low, high))
        distance = np.hypot(along, athwart * rng.uniform(1, 1.5)) / (reach * outline)
        mask = distance < 1
        if kind == "cap_dent":
            depth = rng.uniform(0.35, 0.7) * np.clip(athwart / reach * 2, -1, 1) * (1.2 - distance**2) - 0.15
        elif kind == "particle":
            depth = rng.uniform(0.25, 0.65) * (1 + 0.15 * grain) * (1 - 0.4 * distance**2)
        else:
            depth = rng.uniform(0.08, 0.22) * (1 + 0.35 * grain) * (1 - 0.5 * distance**2)
            tint = np.array([0.6, 1.0, 1.4])
    return mask, np.clip(1 - depth[..., None] * tint, 0.05, 2)
