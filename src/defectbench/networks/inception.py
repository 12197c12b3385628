"""The Inception network that FID is defined on, which is not on the hub."""

from dataclasses import dataclass
from pathlib import Path

import pooch

from defectbench.networks.hub import Weights
from defectbench.runtime.downloads import DownloadError, download

FILE = "pt_inception-2015-12-05-6726825d.pth"
URL = f"https://github.com/mseitzer/pytorch-fid/releases/download/fid_weights/{FILE}"
CHECKSUM = "sha256:6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"


@dataclass(frozen=True)
class InceptionWeights(Weights):
    def on_disk(self) -> Path | None:
        folder = Path(self.source).expanduser() if self.source else pooch.os_cache("defectbench")
        return folder.resolve() if (folder / FILE).is_file() else None

    def fetch(self) -> Path:
        if folder := self.on_disk():
            return folder
        if self.source:
            raise self._error(f"the folder has no {FILE}")
        try:
            return download(URL, pooch.os_cache("defectbench") / FILE, CHECKSUM).parent
        except DownloadError as error:
            raise InceptionWeights(URL, self.setting)._error(str(error)) from error

    def revision(self) -> str:
        return ""
