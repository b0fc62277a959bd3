"""The Hugging Face Hub: pin a repository's revision, fetch its license, and explain download errors."""

import re
from pathlib import Path

from trainables.datasets import cache

COMMIT_PATTERN = re.compile(r"[0-9a-f]{40}")
LOGIN_ADVICE = "log in with `hf auth login` or set HF_TOKEN"
LICENSE_FILES = ("LICENSE", "LICENSE.md", "LICENSE.txt")


def pin_location(location: str) -> str:
    """Return `OWNER/NAME@REVISION`, with the first downloaded commit unless `location` names a revision.

    `location` is returned as it is before the first download.
    """
    if "@" in location:
        return location
    commit = cache.read_record(("hub revision", location))
    return f"{location}@{commit}" if commit else location


def record_commit(location: str) -> str:
    """Return the commit that `location` resolved to when downloaded; pin it if `location` has no revision.

    Returns:
        The commit's hash, or "" if the hub's local cache does not record it.
    """
    from huggingface_hub import constants

    repository, _, revision = location.partition("@")
    if COMMIT_PATTERN.fullmatch(revision):
        return revision
    directory = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    reference = directory / "refs" / (revision or "main")
    if not reference.is_file():
        return ""
    commit = reference.read_text().strip()
    if not revision:
        cache.write_record(("hub revision", repository), commit)
    return commit


def fetch_license_text(repository: str, commit: str) -> str:
    """Return the license file of `repository` at `commit`, or "" if it has none or the hub is unreachable."""
    import huggingface_hub

    for filename in LICENSE_FILES:
        try:
            path = huggingface_hub.hf_hub_download(repository, filename, revision=commit)
        except (OSError, huggingface_hub.errors.EntryNotFoundError):
            continue
        return Path(path).read_text(encoding="utf-8", errors="replace")
    return ""


def explain_hub_error(error: BaseException, location: str) -> str | None:
    """Return the cause of a failed download of `location` and its remedy, or None for any other `error`."""
    from huggingface_hub import errors

    repository, _, revision = location.partition("@")
    if isinstance(error, errors.GatedRepoError):
        return (
            f"{repository} is gated: request access at https://huggingface.co/{repository}, "
            f"then {LOGIN_ADVICE}"
        )
    if isinstance(error, errors.RepositoryNotFoundError):
        return (
            f"the hub has no public repository {repository}: check the name or, if it is private, "
            f"{LOGIN_ADVICE}"
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{repository} has no revision {revision}: append @main to the backbone's name for the latest"
    if isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (401, 403):
        return (
            f"access to {repository} was denied with HTTP {error.response.status_code}: if it is gated or "
            f"private, {LOGIN_ADVICE}, with a token that may read it"
        )
    if isinstance(error, errors.LocalEntryNotFoundError):
        cause = explain_hub_error(error.__cause__, location) if error.__cause__ else None
        return cause or "the hub is unreachable; without a network, give --set weights=FILE"
    return None
