"""A learnt function: its predictions, and the file that keeps it."""

import zipfile
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike

from rootmesh.arrays import Floats
from rootmesh.errors import InputError
from rootmesh.problems.regression.features.basis import Basis
from rootmesh.schema.scenario import DataSettings
from rootmesh.storage.files import replacing

FORMAT = 1
FILE = "model.npz"
_BASIS_KEYS = [entry.encode_name for entry in structs.fields(Basis)]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """y = target_mean + target_scale · (features(x) @ weights).

    The weights minimise ‖(Y − target_mean) / target_scale − H W‖² + ridge ‖W‖², where H holds the
    features of all training rows.
    """

    inputs: list[str]
    targets: list[str]
    basis: Basis
    weights: Floats
    """A row for each feature and a column for each target."""
    ridge: float
    reading: DataSettings
    """The `names`, `missing` and `decimal` that the training data was read with."""

    @property
    def target_mean(self) -> Floats:
        return self.basis.target_mean

    @property
    def target_scale(self) -> Floats:
        return self.basis.target_scale

    @property
    def low(self) -> Floats:
        """Each input's least value in training."""
        return self.basis.ranges.low

    @property
    def high(self) -> Floats:
        return self.basis.ranges.high

    @property
    def coefficients(self) -> Floats:
        """The linear part in the data's units, with a row for each input."""
        return self.basis.trend @ self.weights[1 : self.basis.trend_size] * self.target_scale

    @property
    def intercept(self) -> Floats:
        at_mean: Floats = self.target_mean + self.target_scale * self.weights[0]
        return at_mean - self.basis.mean @ self.coefficients

    def with_weights(self, estimate: ArrayLike) -> "Model":
        """The model of one agent, from its row of a result's `estimates`."""
        return replace(self, weights=np.asarray(estimate, float).reshape(len(self.targets), -1).T)

    def features(self, data: Any) -> Floats:
        """H, with a row for each row of `data`. A row with a gap gives NaN."""
        inputs = self.read(data)
        whole = np.isfinite(inputs).all(axis=1)
        features = np.full((len(inputs), self.basis.size), np.nan)
        features[whole] = self.basis.features(inputs[whole])
        return features

    def predict(self, data: Any) -> Floats:
        """A value for each row of `data`, or with several targets a row of values."""
        inputs = self.read(data)
        scaled = [self.features(chunk) @ self.weights for chunk in self.basis.chunks(inputs)]
        stacked = np.concatenate([np.empty((0, len(self.targets))), *scaled])
        predictions = self.target_mean + self.target_scale * stacked
        return predictions[:, 0] if len(self.targets) == 1 else predictions

    def read(self, data: Any) -> Floats:
        """The inputs in a file or DataFrame, by name, or in an array, by position."""
        if isinstance(data, str | Path) or hasattr(data, "iloc"):
            from rootmesh.problems.regression.inputs import read_inputs

            return read_inputs(data, self.inputs, self.reading)
        try:
            matrix: Floats = np.ma.filled(np.ma.asarray(data, float), np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"Give a file, a DataFrame or an array of numbers: {error}") from None
        if matrix.ndim < 2:
            matrix = matrix.reshape((-1, 1) if len(self.inputs) == 1 else (1, -1))
        if matrix.shape[1:] != (len(self.inputs),):
            raise InputError(
                f"The array has shape {np.shape(data)}, but the model takes a column for each "
                f"of {', '.join(self.inputs)}."
            )
        return np.asarray(matrix)

    def save(self, folder: str | Path) -> None:
        Path(folder).mkdir(parents=True, exist_ok=True)
        with replacing(Path(folder) / FILE) as file:
            np.savez(
                file,
                format=FORMAT,
                inputs=self.inputs,
                targets=self.targets,
                weights=self.weights,
                ridge=self.ridge,
                reading=msgspec.json.encode(self.reading).decode(),
                **dict(zip(_BASIS_KEYS, structs.astuple(self.basis), strict=True)),
            )

    @staticmethod
    def load(folder: str | Path) -> "Model":
        """The model in a run's folder, or in the file itself."""
        path = Path(folder) if Path(folder).is_file() else Path(folder) / FILE
        if not path.is_file():
            raise InputError(f"There is no {path}. Give the folder of a finished regression run.")
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                # NumPy reads only as far as a header says, and so may never reach the checksum.
                if arrays.zip and (member := arrays.zip.testzip()):
                    raise ValueError(f"{member} fails its checksum")
                saved = dict(arrays)
            found = int(saved["format"])
            if found == FORMAT:
                return _restored(saved)
        except (
            *(OSError, EOFError, zipfile.BadZipFile, zlib.error),
            *(LookupError, TypeError, ValueError, RuntimeError),
        ) as error:
            raise InputError(f"{path} is damaged, or is not a saved model: {error}") from error
        raise InputError(f"{path} has format {found}, but this release reads {FORMAT}.")

    def __repr__(self) -> str:
        return (
            f"<Model of {', '.join(self.targets)} from {', '.join(self.inputs)}: "
            f"{self.basis.size:,} features, ridge {self.ridge:g}>"
        )


def _restored(saved: dict[str, Any]) -> Model:
    saved["wavelet"] = str(saved["wavelet"])
    model = Model(
        inputs=saved["inputs"].tolist(),
        targets=saved["targets"].tolist(),
        basis=Basis(*(saved[name] for name in _BASIS_KEYS)),
        weights=saved["weights"],
        ridge=float(saved["ridge"]),
        reading=msgspec.json.decode(str(saved["reading"]), type=DataSettings),
    )
    if model.weights.shape != (model.basis.size, len(model.targets)):
        raise ValueError("its weights do not match its features")
    model.predict(model.low[None])  # Arrays that do not fit together fail here.
    return model
