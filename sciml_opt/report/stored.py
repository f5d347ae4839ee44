"""result.json."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np

from sciml_opt.certification.certificate import Certificate
from sciml_opt.study.result import Result

FORMAT = 1


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _certificate(certificate: Certificate) -> dict[str, Any]:
    def named(values: Any) -> dict[str, float]:
        return dict(zip(certificate.names, np.atleast_1d(values).tolist(), strict=True))

    return {
        "verdict": certificate.verdict,
        "summary": str(certificate),
        "coverage": certificate.coverage,
        "confidence": certificate.confidence,
        "shown": certificate.shown,
        "tolerance": named(certificate.tolerance),
        "calls": certificate.calls,
        "rb": named(certificate.rb),
        "mae": named(certificate.mae),
        "sets": {name: asdict(finding) for name, finding in certificate.sets.items()},
        "intervals": [asdict(interval) | {"verdict": interval.verdict} for interval in certificate.intervals],
        "assumption": certificate.assumption,
    }


def result_json(result: Result) -> str:
    content = {
        "format": FORMAT,
        "version": version("sciml-opt"),
        "stopped": result.stopped,
        "budget": result.study.run.budget,
        "seed": result.study.run.seed,
        "calls": asdict(result.calls),
        "certificate": result.certificate and _certificate(result.certificate) | {"rounds": result.rounds},
        "least_violation": result.least_violation and asdict(result.least_violation),
        "failures": result.failures,
        "notes": result.notes,
        "fingerprint": result.fingerprint,
        "designs": [
            {
                k: v
                for k, v in asdict(design).items()
                if result.study.noisy or k not in ("intervals", "replicates")
            }
            for design in result.designs
        ],
    }
    return json.dumps(_finite(content), indent=1, allow_nan=False) + "\n"
