"""The time from a file on disk to the first row's score."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.compare import gather_peers
from bench.model import ROWS, Feed, Model, feeds_of
from bench.peers import PEERS, Peer, native_booster
from bench.records import Figure
from bench.settings import Settings
from bench.tables import number
from bench.timing import Contender, on_cores, python_contender
from bench.workloads.catalog import STANDARD

LEAD = 10.0


def _quickest_file(model: Model, peer: Peer) -> Model:
    if peer.package != "xgboost":
        return model
    path = model.derived(".ubj")
    native_booster(model).save_model(path)
    return Model(path, is_forest=True)


def _load_and_score(peer: Peer, model: Model, feed: Feed) -> Contender:
    def first_score(file: Model) -> None:
        predictor = peer.load(file)
        predictor.call(predictor.argument(feed))

    return python_contender(first_score, [_quickest_file(model, peer)])


def _load(settings: Settings, model: Model, folder: Path) -> Figure:
    feed = feeds_of(model.input_files(1), 1)[0]
    engine = folder / "model.tael"
    settings.tael("build", model.path, "-o", engine)
    tael = settings.tael.python_package()
    row = feed[ROWS] if model.is_forest else feed

    peers = gather_peers(model, [], [peer for peer in PEERS if not peer.specialist]).running
    contenders = {peer.name: _load_and_score(peer, model, feed) for peer in peers} | {
        "Tael": python_contender(lambda path: tael.load(path, threads=1).predict(row), [engine])
    }
    with on_cores(1):
        times = settings.schedule.race(contenders)
    ours = times["Tael"].p50_us / 1e3
    theirs, name = min((times[peer.name].p50_us / 1e3, peer.name) for peer in peers)
    detail = f"{number(ours)} ms against {number(theirs)} ms for {name}"
    measure = "Lead from engine file to first score"
    return Figure(model.path.stem, measure, theirs / ours, "x", detail, at_least=LEAD)


def loading_suite(settings: Settings) -> Iterator[Figure]:
    for workload in settings.chosen(*(STANDARD[name] for name in ("xgb", "lgb", "dcn", "advisor"))):
        with TemporaryDirectory() as folder:
            yield _load(settings, settings.store.model(workload, [1]), Path(folder))
