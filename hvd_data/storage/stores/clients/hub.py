"""The Hugging Face Hub, through `huggingface_hub`. Every address here names a commit or branch."""

from huggingface_hub import HfApi, hf_hub_url
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]
from yarl import URL

from hvd_data.storage.addresses import HubPath
from hvd_data.storage.stores.clients.base import Options, Page, Reply, children_of, off_the_loop
from hvd_data.storage.stores.clients.http import Http, Target
from hvd_data.storage.stores.contract import Info, version_of
from hvd_data.storage.stores.failures import Unfit, status_of


class HubClient:
    def __init__(self, options: Options) -> None:
        self._api = HfApi(endpoint=options.get("endpoint"), token=options.get("token"))
        self._headers = build_hf_headers(token=options.get("token"))
        self._http = Http({})

    async def commit(self, place: HubPath) -> str:
        kind, repository, revision, _ = place
        try:
            found = await off_the_loop(
                lambda: self._api.repo_info(
                    repository,
                    repo_type=kind,
                    revision=revision,
                    expand=["sha"],  # type: ignore[arg-type]
                )
            )
        except Exception as error:
            if status_of(error) not in (401, 404):
                raise
            raise Unfit(
                f"is in no repository that the Hub shows at the revision {revision!r}. Check the "
                "name; for a private one, run `hf auth login` or set HF_TOKEN"
            ) from None
        return str(found.sha)

    async def stat(self, address: str) -> Info:
        return await self._http.stat(address, self._target(address))

    async def read(self, address: str, edges: list[int]) -> Reply:
        """The Hub counts requests, and its CDN, to which it redirects, does not."""
        return await self._http.by_shortcut(
            address, edges, lambda: self._http.read(address, self._target(address), edges)
        )

    async def page(self, address: str, deep: bool, token: str | None) -> Page:
        kind, repository, revision, path = HubPath.of(address)
        entries = self._api.list_repo_tree(
            repository, path or None, recursive=deep, revision=revision, repo_type=kind
        )
        listed = [
            (e.path, Info(e.size, version_of(e.blob_id)) if isinstance(e, RepoFile) else None)
            for e in await off_the_loop(lambda: list(entries))
        ]
        return children_of(path and f"{path}/", listed), None

    async def put(self, path: str, address: str) -> None:
        raise Unfit("is on the Hub. Write a file, and send it with `hf upload`")

    def _target(self, address: str) -> Target:
        kind, repository, revision, path = HubPath.of(address)
        url = hf_hub_url(
            repository, path, repo_type=kind, revision=revision, endpoint=self._api.endpoint
        )
        return Target(URL(url, encoded=True), self._headers)
