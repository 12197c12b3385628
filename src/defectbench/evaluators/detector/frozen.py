"""Trains the small YOLO on an arm's crops, whose features are computed once. It runs in YOLO's process."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from defectbench.datasets.picture import GOOD
from defectbench.evaluators.arms import Arm, Pool
from defectbench.evaluators.contract import Task
from defectbench.evaluators.detector.config import DetectorConfig
from defectbench.evaluators.detector.crops import Cropper, type_zooms
from defectbench.evaluators.detector.matching import match
from defectbench.evaluators.detector.network import SmallYolo, encode
from defectbench.evaluators.detector.prediction import predict
from defectbench.evaluators.detector.scoring import Matches
from defectbench.evaluators.encoder import Encoder, remembered
from defectbench.evaluators.views import Augmentation, Scale, pool_crops, views_per_type
from defectbench.runtime.compute import to_device, upload
from defectbench.runtime.muon import Muon
from defectbench.runtime.training import Losses, cosine_lr, optimizer_step, train

ZOOMS = (0.6, 1.2)


def train_and_test(task: Task, config: DetectorConfig, arm: Arm, folder: Path) -> list[Matches]:
    """The matches on each test image, with the weights after the last step."""
    encoder, scale = Encoder("resnet18", task.weights["resnet18"]), Scale.of(task.normals, config.size)
    cropper = Cropper(
        side=config.crop,
        min_area=config.min_area,
        scale=scale,
        zooms=type_zooms(task, config, scale),
        augmentation=Augmentation(seed=task.seed, enabled=arm.augmented, rotation=config.rotation, zooms=ZOOMS),
    )
    network = _train(task, config, arm, encoder, cropper, folder)
    found = predict(network, encoder, task.test, scale, list(cropper.zooms.values()), all_poses=arm.augmented)
    return [match(each, picture, task.types, config.min_area) for each, picture in zip(found, task.test, strict=True)]


@remembered
def _encode_pool(encoder: Encoder, cropper: Cropper, pool: Pool, count: int) -> list[Tensor]:
    """Each crop's two levels of features, numbered parts and number of boxes; and all the boxes, end to end."""
    batches = []
    for crops in pool_crops(pool, count, cropper.side, cropper.crops):
        images, boxes, parts = zip(*crops, strict=True)
        labels = np.stack(parts), np.array([len(own) for own in boxes]), np.concatenate(boxes, dtype=np.float32)
        batches.append([*encode(encoder, images), *map(torch.from_numpy, labels)])
    return [torch.cat(column) for column in zip(*batches, strict=True)]


def _train(task: Task, config: DetectorConfig, arm: Arm, encoder: Encoder, cropper: Cropper, folder: Path) -> SmallYolo:
    per_type, normal_views = views_per_type(config.views, task.types), -(-config.views // 4)
    pools = [_encode_pool(encoder, cropper, p, normal_views if p.label == GOOD else per_type) for p in arm.pools]
    sizes = [len(pool[0]) for pool in pools]
    fine, coarse, parts, box_counts, all_boxes = (torch.cat(column) for column in zip(*pools, strict=True))
    features, boxes = [upload(fine), upload(coarse)], all_boxes.split(box_counts.tolist())
    classes = torch.tensor(np.repeat([*(task.types.index(pool.label) for pool in arm.pools[:-1]), 0], sizes))
    batches = torch.from_numpy(arm.batches(config.steps, config.batch - config.normals, config.normals, sizes))

    torch.manual_seed(task.seed)
    network = to_device(SmallYolo(features, len(task.types), config.segments))
    criterion, optimizer = network.criterion(), Muon(network.parameters())

    def step(index: int, _: np.random.Generator) -> Losses:
        batch = batches[index]
        image_of_box = torch.repeat_interleave(box_counts[batch])
        labels = {
            "batch_idx": image_of_box.float(),
            "cls": classes[batch][image_of_box].float(),
            "bboxes": torch.cat([boxes[crop] for crop in batch]),
            "masks": parts[batch],
        }
        predictions = network([level.index_select(0, upload(batch)) for level in features])
        loss = criterion(predictions, {name: upload(value) for name, value in labels.items()})[0].sum() / len(batch)
        return {"loss": optimizer_step(optimizer, loss, cosine_lr(config.lr, index, config.steps), clip=None)}

    train("detector", config.steps, step, {"network": network, "optimizer": optimizer}, folder, task.seed)
    return network.eval()
