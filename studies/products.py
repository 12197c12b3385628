"""Rendered products that break simple placement, each with the true outline of its parts."""

from dataclasses import dataclass

import cv2
import numpy as np

from defectbench.datasets.picture import GOOD, Support, from_arrays

SIDE = 160
COLOURS = [(200, 50, 45), (50, 80, 190), (60, 160, 70), (215, 215, 210)]


@dataclass
class Product:
    support: Support
    outlines: dict
    """By the picture's name."""
    real: list
    """Further defects, which placement does not see."""


def noise(rng, shape, sigma):
    return cv2.GaussianBlur(rng.standard_normal(shape), (0, 0), sigma) * 3.5 * sigma


def axes(centre, degrees):
    y, x = np.mgrid[:SIDE, :SIDE] - np.reshape(centre, (2, 1, 1))
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return cos * x + sin * y, cos * y - sin * x


def dark_bracket(rng, label):
    """One half is barely brighter than the background. Dents are on that half."""
    u, v = axes(rng.uniform(70, 90, 2), rng.uniform(0, 360))
    part = (np.abs(u) < 55) & (np.abs(v) < 20)
    image = np.where(part, np.where(u > 0, 170, 27), 12) + noise(rng, u.shape, 0.6)
    mask = (np.hypot(u + rng.uniform(20, 40), v - rng.uniform(-8, 8)) < 6) & (label != GOOD)
    return np.where(mask, 2.2 * image, image)[..., None].repeat(3, 2), mask, part


def coloured_caps(rng, label):
    u, v = axes(rng.uniform(72, 88, 2), rng.uniform(0, 360))
    part = np.hypot(u, v) < 48
    shade = 1 - 0.2 * (np.abs(np.hypot(u, v) - 38) < 2)
    image = np.where(part[..., None], shade[..., None] * COLOURS[rng.integers(4)], 110.0)
    mask = (np.abs(u - rng.uniform(5, 20)) < 2) & (np.abs(v) < 12) & (label != GOOD)
    return image * np.where(mask, 0.5, 1)[..., None] + noise(rng, u.shape, 0.6)[..., None], mask, part


def scattered_parts(rng, label):
    """Four keys at any angle. Spots are on the head of one."""
    image, part, mask = np.full((SIDE, SIDE), 60.0), np.zeros((SIDE, SIDE), bool), np.zeros((SIDE, SIDE), bool)
    faulty = rng.integers(4)
    for number, centre in enumerate([(40, 40), (40, 120), (120, 40), (120, 120)]):
        u, v = axes(centre + rng.uniform(-7, 7, 2), rng.uniform(0, 360))
        head, shank = np.hypot(u - 12, v) < 13, (np.abs(u + 8) < 18) & (np.abs(v) < 5)
        image[shank], image[head] = 160, 210
        part |= head | shank
        if number == faulty and label != GOOD:
            mask = np.hypot(u - 12 - rng.uniform(-4, 4), v - rng.uniform(-4, 4)) < 4
    return (np.where(mask, 90, image) + noise(rng, mask.shape, 0.6))[..., None].repeat(3, 2), mask, part


def grained_strip(rng, label):
    """A strip with a grain and any exposure, between two bands of background. Chips are on its left edge."""
    y, x = np.mgrid[:SIDE, :SIDE]
    left, right = rng.integers(12, 35), rng.integers(125, 148)
    part = (x >= left) & (x < right)
    grain = 1 + 0.07 * noise(rng, (1, SIDE), 0.8) + 0.02 * noise(rng, x.shape, 0.7)
    mask = np.zeros_like(part)
    if label == "streak":
        u, v = axes((rng.uniform(40, 120), rng.uniform(left + 15, right - 15)), rng.uniform(-6, 6))
        mask = (np.abs(u) < 1.5) & (np.abs(v) < 22)
    elif label == "chip":
        mask = part & (np.hypot(x - left, y - rng.uniform(20, 140)) < rng.uniform(7, 11))
    image = np.where(part, grain * np.where(mask, 0.6, 1), 0.08) * rng.uniform(60, 210)
    return image[..., None].repeat(3, 2), mask, part


def fixed_board(rng, label):
    """A board that fills the frame, always in the same pose. Burns are on one of its chips."""
    image, layout = np.full((SIDE, SIDE, 3), (30.0, 110, 60)), np.random.default_rng(0)
    for _ in range(40):
        top, left = layout.integers(-10, SIDE, 2)
        image[max(0, top) : top + layout.integers(6, 26), max(0, left) : left + 14] = layout.integers(20, 200, 3)
    image[50:84, 96:130] = 235
    y, x = np.mgrid[:SIDE, :SIDE]
    mask = (np.hypot(x - rng.uniform(106, 120), y - rng.uniform(60, 74)) < 5) & (label != GOOD)
    image[mask] = 70
    return image + noise(rng, x.shape, 0.6)[..., None], mask, np.ones_like(mask)


def shiny_thread(rng, label):
    """A threaded rod with a band of glare along it, which moves with the light. Pits are never on the glare."""
    u, v = axes(rng.uniform(72, 88, 2), rng.uniform(-20, 20))
    part, band = np.abs(v) < 42, rng.uniform(-18, 18)
    metal = 105 + 30 * np.sin((u + 0.2 * v) * 0.6) + 170 * np.exp(-(((v - band) / 11) ** 4))
    pit = band - np.sign(band) * rng.uniform(22, 32)
    mask = (np.hypot(u - rng.uniform(-50, 50), v - pit) < 4) & (label != GOOD)
    image = np.where(part, metal * np.where(mask, 0.35, 1), 25) + 2 * noise(rng, u.shape, 0.6)
    return image[..., None].repeat(3, 2), mask, part


RENDERERS = {
    "dark_bracket": (dark_bracket, ["dent"]),
    "coloured_caps": (coloured_caps, ["scratch"]),
    "scattered_parts": (scattered_parts, ["spot"]),
    "grained_strip": (grained_strip, ["chip", "streak"]),
    "fixed_board": (fixed_board, ["burn"]),
    "shiny_thread": (shiny_thread, ["pit"]),
}


def product(name, references=3, normals=16):
    renderer, types = RENDERERS[name]
    rng, outlines = np.random.default_rng(0), {}

    def pictures(label, count):
        made = []
        for _ in range(count):
            image, mask, outline = renderer(rng, label)
            image = cv2.GaussianBlur(image, (0, 0), 0.5).clip(0, 255).round().astype(np.uint8)
            made.append(from_arrays(f"{label}{len(outlines)}", label, image, mask))
            outlines[made[-1].name] = outline
        return made

    known = tuple(picture for label in types for picture in pictures(label, references))
    real = [picture for label in types for picture in pictures(label, 20)]
    return Product(Support(name, tuple(pictures(GOOD, normals)), known), outlines, real)
