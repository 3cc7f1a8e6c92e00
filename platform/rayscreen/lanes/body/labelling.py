"""Pre-labelling body scans, as a label file for people to correct. No scan is copied."""

import numpy as np

from rayscreen.engine.executor import Executor
from rayscreen.engine.labelling import PreLabelled, claim_data_set, teaching_order, uncertainty
from rayscreen.engine.outcomes import Omissions
from rayscreen.errors import InputError, some
from rayscreen.io import storage
from rayscreen.io.groups import MODEL_LABELLED
from rayscreen.lanes.body.findings import ZoneFinding
from rayscreen.lanes.body.geometry import ZONES
from rayscreen.lanes.body.labels import FILE_NAME, ZoneTable
from rayscreen.lanes.body.scans.discovery import find_data_set
from rayscreen.lanes.body.screener import BodyScreener


def label(screener: BodyScreener, data: str, out: str, executor: Executor) -> PreLabelled:
    """Write a label file with 1 for each zone that alarms, and columns that mark and rank the scans."""
    (scans, skipped), model = find_data_set(data), screener.model
    with claim_data_set(out):
        urls = [scan.url for scan in scans]
        results = list(executor.map("Labelling", lambda: screener.run, urls, reads=[model.card_url, *urls]))
        omissions = Omissions(skipped=skipped).with_failures(
            (result.input, result.reason, result.rejected) for result in results if not result.zones
        )
        good = [(scan, result) for scan, result in zip(scans, results) if result.zones]
        if not good:
            raise InputError(f"has no scan that can be screened: {some(omissions.lines(), 3)}", data)
        bits = [uncertainty(np.array(result.zones), result.decision == "inconclusive") for _, result in good]
        good, table = [good[at] for at in teaching_order(np.array(bits), np.arange(len(good)))], ZoneTable({})
        for rank, (scan, result) in enumerate(good, start=1):
            alarms = [finding.zone for finding in result.findings if isinstance(finding, ZoneFinding)]
            table.values[scan.id] = np.isin(ZONES, alarms).astype(float)
            table.traits[scan.id] = {MODEL_LABELLED: model.card.id, "rank": str(rank)}
        table.write(storage.join(out, FILE_NAME))
    return PreLabelled([scan.url for scan, _ in good], sum(len(result.findings) for _, result in good), omissions)
