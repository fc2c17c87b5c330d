"""Where a model's files are, and which version of them it is."""

import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from calibrant.core.errors import UsageError
from calibrant.core.hashing import digest
from calibrant.models.local.progress import Download
from calibrant.models.local.runtime import configure_libraries, require_memory

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
DEFAULT_REVISION = "fcdab600285a1a9288ed2b08a38e2499bb9cca79"

_SETTINGS = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "model.safetensors.index.json",
)
_WEIGHTS = "model*.safetensors"
_LIBRARIES = ("torch", "transformers", "onnxruntime", "onnx", "psutil")
_SAMPLE_BYTES = 4096


def require_extra() -> None:
    if missing := [name for name in _LIBRARIES if find_spec(name) is None]:
        raise UsageError(
            f'The local judge needs {", ".join(missing)}. In your clone of Calibrant, run: pip install ".[local]"'
        )
    configure_libraries()


def locate(reference: str | None) -> "FolderSource | HubSource":
    """The source that a folder, a Hub id or `ID@REVISION` names."""
    reference = reference or DEFAULT_MODEL
    if (folder := Path(reference).expanduser()).is_dir():
        return FolderSource(reference, folder.resolve())
    repository, _, revision = reference.partition("@")
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", repository):
        raise UsageError(
            f"The local judge '{reference}' is neither a folder nor a Hugging Face id. "
            "Write local/OWNER/MODEL, local/OWNER/MODEL@REVISION or local/FOLDER."
        )
    return HubSource(repository, revision or (DEFAULT_REVISION if repository == DEFAULT_MODEL else "main"))


class FolderSource:
    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self._folder = folder

    @cached_property
    def revision(self) -> str:
        """A fingerprint of the settings, the tokenizer and a sample of every tensor."""
        folder = self.fetch()
        try:
            settings = [zlib.crc32(path.read_bytes()) for n in _SETTINGS if (path := folder / n).is_file()]
            return digest([settings, [_sample_tensors(path) for path in sorted(folder.glob(_WEIGHTS))]])
        except (OSError, ValueError, KeyError) as error:
            raise UsageError(f"The model in {folder} cannot be read ({error}). Save it again.") from error

    def fetch(self) -> Path:
        return _complete(self._folder, self.name)


class HubSource:
    def __init__(self, name: str, wanted: str) -> None:
        self.name = name
        self._wanted = wanted

    @cached_property
    def revision(self) -> str:
        """The commit. A branch means the commit already downloaded, so that scores do not drift."""
        if re.fullmatch(r"[0-9a-f]{40}", self._wanted):
            return self._wanted
        with self._hub():
            from huggingface_hub import hf_hub_download

            folder = self._cached(self._wanted)
            return (folder or Path(hf_hub_download(self.name, "config.json", revision=self._wanted)).parent).name

    def fetch(self) -> Path:
        """The folder in the Hugging Face cache. The Hub is contacted only for files that are missing."""
        revision = self.revision
        with self._hub():
            from huggingface_hub import hf_hub_download, snapshot_download

            if (folder := self._cached(revision)) and not _missing(folder):
                return folder
            files = snapshot_download(self.name, revision=revision, allow_patterns=[*_SETTINGS, _WEIGHTS], dry_run=True)
            require_memory(sum(file.file_size or 0 for file in files) / 2)  # Weights are published in 16 bits.
            download = Download(self.name, sum(file.file_size or 0 for file in files if file.will_download))
            # Weights come last, so a folder that has them all has everything.
            for name in sorted((file.filename for file in files), key=lambda name: name not in _SETTINGS):
                hf_hub_download(self.name, name, revision=revision, tqdm_class=download.next_file())
            return _complete(Path(hf_hub_download(self.name, "config.json", revision=revision)).parent, self.name)

    def _cached(self, revision: str) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        found = try_to_load_from_cache(self.name, "config.json", revision=revision)
        return Path(found).parent if isinstance(found, str) else None

    @contextmanager
    def _hub(self) -> Iterator[None]:
        """Use the Hub's client quietly, and turn its failures into advice."""
        require_extra()
        try:
            yield
        except UsageError:
            raise
        except Exception as error:  # The client lets its HTTP and transfer libraries' own errors through.
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise UsageError(
                f"'{self.name}' is not a folder here, and its revision '{self._wanted}' could not be fetched "
                f"from Hugging Face ({cause}). Check the name, the network and the free disk space; "
                "a gated model also needs HF_TOKEN."
            ) from error


def _missing(folder: Path) -> list[str]:
    weights = {"model.safetensors"}
    with suppress(OSError, ValueError, KeyError):
        weights = set(json.loads((folder / "model.safetensors.index.json").read_bytes())["weight_map"].values())
    return [name for name in ("config.json", "tokenizer.json", *sorted(weights)) if not (folder / name).is_file()]


def _complete(folder: Path, name: str) -> Path:
    if missing := _missing(folder):
        raise UsageError(
            f"The local judge '{name}' lacks {', '.join(missing)}. "
            "It needs a Transformers chat model with safetensors weights."
        )
    return folder


def _sample_tensors(path: Path) -> str:
    """Hashing gigabytes would slow every cached run, and training changes a tensor throughout."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if length > path.stat().st_size:
            raise ValueError(f"{path.name} is not a safetensors file")
        tensors = json.loads(file.read(length))
        tensors.pop("__metadata__", None)
        for tensor in tensors.values():
            start, end = tensor["data_offsets"]
            middle = (start + end) // 2
            file.seek(8 + length + middle)
            tensor["sample"] = zlib.crc32(file.read(min(_SAMPLE_BYTES, end - middle)))
    return digest(tensors)
