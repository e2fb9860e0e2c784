"""The rows and the constraints of a fit, as DataFrames."""

import numpy as np
import pandas as pd

from ..arrays import Array
from ..fitting.result import Fit, Price
from ..losses import EpsilonInsensitive

REGIONS = ["inside", "edge", "outside"]


def kkt_table(fit: Fit) -> pd.DataFrame:
    """One row for each training row. Several curves get a block of columns each, under their level."""
    data, losses, residual = fit.data, fit.model.losses, fit.residual
    y = np.broadcast_to(fit.by_row(data.y), residual.shape)
    columns = {"y": y, "prediction": fit.prediction, "residual": residual}
    if not isinstance(losses[0], EpsilonInsensitive):
        columns["multiplier"] = fit.beta
    else:
        columns |= {"alpha": np.maximum(fit.beta, 0.0), "alpha_star": np.maximum(-fit.beta, 0.0) + 0.0}
    if not losses[0].q:
        columns["xi_plus"], columns["xi_minus"] = fit.slacks
    if losses[0].has_regions:
        columns["region"] = fit.regions

    def table(curve: int) -> pd.DataFrame:
        own = {name: values[:, curve] if values.ndim == 2 else values for name, values in columns.items()}
        frame = pd.DataFrame(own, data.index, copy=True)
        if "region" in frame:
            frame["region"] = pd.Categorical.from_codes(frame["region"].to_numpy(), REGIONS)
        if (data.weight != 1).any():
            frame["weight"] = data.weight
        return frame

    if len(losses) == 1:
        return table(0)
    return pd.concat({loss.hi: table(k) for k, loss in enumerate(losses)}, axis=1, names=["quantile", None])


def side_by_side(arrays: list[tuple[str, Array]], index: pd.Index) -> pd.DataFrame:
    """A column for each array with an entry a row, and numbered columns for one with several."""
    blocks = [array.reshape(len(index), -1) for _, array in arrays]
    widths = [(name, block.shape[1]) for (name, _), block in zip(arrays, blocks, strict=True)]
    names = [name if width == 1 else f"{name}[{k}]" for name, width in widths for k in range(width)]
    return pd.DataFrame(np.hstack(blocks) + 0.0, index, names)


def shadow_prices(prices: tuple[Price, ...]) -> pd.DataFrame:
    """A row for each scalar constraint, and one for each shape, whose cuts all move with its constant."""
    rows = []
    for item in prices:
        price = item.sign * item.multiplier + 0.0
        if item.shape or len(price) == 1:
            rows.append((item.name, item.slack.min(), item.binding.any(), price.sum()))
        else:
            labels = item.labels if item.labels and len(item.labels) == len(price) else range(len(price))
            rows.extend(
                zip([f"{item.name}[{label}]" for label in labels], item.slack, item.binding, price, strict=True)
            )
    table = pd.DataFrame(rows, columns=["constraint", "slack", "binding", "price"]).set_index("constraint")
    return table.astype({"slack": float, "binding": bool, "price": float})
