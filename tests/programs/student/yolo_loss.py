"""YOLO-style detection loss on a 3x3 grid with two boxes per cell."""

import math

import numpy as np

rng = np.random.default_rng(10)
S, B, C = 3, 2, 3
feature_map = rng.normal(size=(S, S, 6))
# (row, col) -> (x, y, w, h), class
objects = {
    (0, 1): ([0.4, 0.6, 0.5, 0.3], 2),
    (2, 2): ([0.5, 0.3, 0.35, 0.6], 0),
    (1, 0): ([0.7, 0.5, 0.4, 0.45], 1),
}
LAMBDA_COORD, LAMBDA_NOOBJ = 5.0, 0.5

params = {"W": 0.3 * rng.normal(size=(6, 5 * B + C)), "b": 0.1 * rng.normal(size=5 * B + C)}


def iou(a, b):
    left = max(a[0] - a[2] / 2, b[0] - b[2] / 2)
    right = min(a[0] + a[2] / 2, b[0] + b[2] / 2)
    top = max(a[1] - a[3] / 2, b[1] - b[3] / 2)
    bottom = min(a[1] + a[3] / 2, b[1] + b[3] / 2)
    inter = max(right - left, 0) * max(bottom - top, 0)
    return inter / (a[2] * a[3] + b[2] * b[3] - inter)


def loss(params):
    pred = 1 / (1 + np.exp(-(feature_map @ params["W"] + params["b"])))
    total = 0
    for r in range(S):
        for c in range(S):
            boxes = pred[r, c, : 5 * B].reshape(B, 5)
            if (r, c) not in objects:
                total += LAMBDA_NOOBJ * np.sum(boxes[:, 4] ** 2)
                continue
            gt, cls = objects[(r, c)]
            ious = [iou(box, gt) for box in boxes]
            best = int(np.argmax(ious))
            x, y, w, h, conf = boxes[best]
            total += LAMBDA_COORD * ((x - gt[0]) ** 2 + (y - gt[1]) ** 2)
            total += LAMBDA_COORD * (math.sqrt(w) - math.sqrt(gt[2])) ** 2
            total += LAMBDA_COORD * (math.sqrt(h) - math.sqrt(gt[3])) ** 2
            total += (conf - ious[best]) ** 2
            total += LAMBDA_NOOBJ * boxes[1 - best, 4] ** 2
            total += np.sum((pred[r, c, 5 * B :] - np.eye(C)[cls]) ** 2)
    return total
