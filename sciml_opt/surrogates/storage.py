"""The saved-surrogate format: safetensors, with a versioned JSON header and a checksum."""

import hashlib
import json
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from sciml_opt.errors import InputError

FORMAT = 1


def _checksum(header: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(header.encode())
    for name in sorted(tensors):
        array = tensors[name].numpy()
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def pack(header: dict[str, Any], tensors: dict[str, Tensor]) -> bytes:
    tensors = {k: t.detach().cpu().clone(memory_format=torch.contiguous_format) for k, t in tensors.items()}
    text = json.dumps(header)
    metadata = {"format": str(FORMAT), "sciml_opt": text, "sha256": _checksum(text, tensors)}
    return safetensors.torch.save(tensors, metadata)


def unpack(content: bytes, source: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    try:
        tensors = safetensors.torch.load(content)
    except (safetensors.SafetensorError, KeyError) as error:
        raise InputError(f"{source} is damaged, or is not a safetensors file: {error}") from None
    # The library reads metadata from paths only. The header is JSON, after its length in 8 bytes.
    metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")]).get("__metadata__") or {}
    if "sciml_opt" not in metadata:
        raise InputError(f"{source} is damaged, or is a safetensors file that sciml_opt did not write.")
    if metadata.get("format") != str(FORMAT):
        raise InputError(
            f"{source} has format {metadata.get('format')}, and this release reads format {FORMAT}. "
            "It needs a newer sciml_opt."
        )
    if metadata.get("sha256") != _checksum(metadata["sciml_opt"], tensors):
        raise InputError(f"{source} is damaged: its checksum does not match its content.")
    return json.loads(metadata["sciml_opt"]), tensors
