"""DICOS Threat Detection Reports (TDR), which checkpoint systems exchange."""

import io
import uuid
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from rayscreen.errors import InputError, printable
from rayscreen.io import dicos, storage

if TYPE_CHECKING:
    from pydicom import Dataset

SUFFIX = ".tdr.dcs"
_MAKER, _UNKNOWN = "rayscreen", "unknown"
_IMPLEMENTATION_UID = f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, _MAKER).int}"
_DECISIONS = {"alarm": "ALARM", "clear": "CLEAR", "inconclusive": "UNKNOWN"}
_VERSION, _MOMENT = "V03", "%Y%m%d%H%M%S.%f%z"
# pydicom has no names for these tags.
_FILE_VERSION, _PROCESSING_START, _PROCESSING_END, _PROCESSING_TIME = 0x00020004, 0x40101080, 0x40101081, 0x40101082
# What a report takes from a DICOS scan, to be filed with it. DICOS's OOI ID, the bag's, has the tag of a patient's.
_FROM_SCAN = (
    *("PatientID", "IssuerOfPatientID", "TypeOfPatientID"),
    *("StudyInstanceUID", "StudyID", "StudyDate", "StudyTime", "FrameOfReferenceUID"),
    *("DateOfLastCalibration", "TimeOfLastCalibration"),
)


@dataclass(frozen=True)
class Threat:
    """A potential threat object in one view."""

    label: str
    score: float
    box: Sequence[float]
    view: str  # the image's URL


@dataclass(frozen=True)
class Inspected:
    """What a report says of one bag."""

    name: str
    views: Sequence[str]  # the images' URLs
    decision: str
    reason: str | None
    threats: Sequence[Threat]
    milliseconds: float  # that screening it took


def is_report(url: str) -> bool:
    """Return whether a file is a report that rayscreen wrote."""
    with suppress(InputError):
        return dicos.is_dicos(start := storage.read_start(url, 512)) and _IMPLEMENTATION_UID.encode() in start
    return False


def write_report(url: str, bag: Inspected, model: str) -> None:
    """Write the report on a bag. It refers to its views, and takes the bag's id from any that is a DICOS file."""
    from pydicom import FileMetaDataset, uid

    now, headers = datetime.now(UTC), {view: _header(view) for view in bag.views}
    references = {view: _reference(header, view) for view, header in headers.items()}
    threats, is_inconclusive = bag.threats, bag.decision == "inconclusive"
    kinds = ("InstanceCreation", "Study", "Series", "Content")
    report = _dataset(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=uid.DICOSThreatDetectionReportStorage,
        **{f"{kind}InstanceUID": uid.generate_uid(None) for kind in ("SOP", "Study", "Series")},
        FrameOfReferenceUID=uid.generate_uid(None),
        **{f"{kind}Date": f"{now:%Y%m%d}" for kind in kinds},
        **{f"{kind}Time": f"{now:%H%M%S.%f}" for kind in kinds},
        TimezoneOffsetFromUTC="+0000",
        Modality="TDR",
        Manufacturer=_MAKER,
        ManufacturerModelName=_MAKER,
        SoftwareVersions=version("rayscreen"),
        **dict.fromkeys(("InstitutionName", "InstitutionAddress", "StationName", "DeviceSerialNumber"), _UNKNOWN),
        PatientID=_text(bag.name),
        IssuerOfPatientID=_UNKNOWN,
        TypeOfPatientID="TEXT",
        StudyID=_UNKNOWN,
        DateOfLastCalibration="",
        TimeOfLastCalibration="",
        InstanceNumber=1,
        PositionReferenceIndicator="",
        ReferencedStudySequence=list(references.values()),
        DICOSVersion=_VERSION,
        OOIType="BAGGAGE",
        ScanType="OPERATIONAL",
        AcquisitionStatus="SUCCESSFUL",
        TDRType="MACHINE",
        ThreatDetectionAlgorithmAndVersion=[_MAKER, model],
        AlarmDecision=_DECISIONS[bag.decision],
        AlarmDecisionTime=now.strftime(_MOMENT),
        TotalProcessingTime=bag.milliseconds,
        AbortFlag="ABORT" if is_inconclusive else "SUCCESS",
        **({"AbortReason": "NOT_REVIEWED"} if is_inconclusive else {}),
        **({"ImageComments": _text(bag.reason, 10_000)} if bag.reason else {}),
        AdditionalScreeningPerformed="NO",
        NumberOfTotalObjects=len(threats),
        NumberOfAlarmObjects=len(threats),
    )
    report.add_new("ImageScaleRepresentation", "FD", 1.0)  # DICOS readers refuse the text that DICOM has here.
    if threats:
        report.ThreatSequence = [
            _threat(at, own, references[own.view], now, bag.milliseconds) for at, own in enumerate(threats)
        ]
    for header in filter(None, reversed(headers.values())):
        report.update({header[key].tag: header[key] for key in _FROM_SCAN if header.get(key)})
    report.file_meta = FileMetaDataset()
    report.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    report.file_meta.ImplementationClassUID = uid.UID(_IMPLEMENTATION_UID)
    report.file_meta.add_new(_FILE_VERSION, "CS", _VERSION)
    report.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    storage.write(url, buffer.getvalue(), private=True)


def _threat(number: int, threat: Threat, view: Dataset, end: datetime, milliseconds: float) -> Dataset:
    left, top, right, bottom = threat.box
    region = _dataset(
        ThreatROIBase=[left, top, 0], ThreatROIExtents=[right - left, bottom - top, 1], ThreatROIBitmap=None
    )
    assessment = _dataset(
        ThreatCategory="PI",  # a prohibited item
        ThreatCategoryDescription=_text(threat.label),
        ATDAbilityAssessment="NO_INTERFERENCE",
        ATDAssessmentFlag="THREAT",
        ATDAssessmentProbability=threat.score,
    )
    shown = _dataset(
        ReferencedInstanceSequence=[view],
        ThreatROIVoxelSequence=[region],
        BoundingPolygon=[left, top, 0, right, bottom, 0],
    )
    item = _dataset(
        PotentialThreatObjectID=number, PTORepresentationSequence=[shown], ATDAssessmentSequence=[assessment]
    )
    item.add_new(_PROCESSING_START, "DT", (end - timedelta(milliseconds=milliseconds)).strftime(_MOMENT))
    item.add_new(_PROCESSING_END, "DT", end.strftime(_MOMENT))
    item.add_new(_PROCESSING_TIME, "FL", milliseconds)
    return item


def _header(url: str) -> Dataset | None:
    """Return the attributes that a report needs from a DICOS file, or None for any other file, or a damaged one."""
    import pydicom

    with suppress(Exception), warnings.catch_warnings(action="ignore"), storage.reading(url) as (stream, _):
        keys = ("SOPClassUID", "SOPInstanceUID", *_FROM_SCAN)
        header = pydicom.dcmread(stream, stop_before_pixels=True, specific_tags=list(keys))
        return _dataset(**{key: header.get(key) for key in keys})
    return None


def _reference(header: Dataset | None, url: str) -> Dataset:
    """Return the reference to a view. An image that is not DICOS has no id of its own, and gets one from its name."""
    from pydicom import uid

    if header and header.SOPClassUID and header.SOPInstanceUID:
        return _dataset(ReferencedSOPClassUID=header.SOPClassUID, ReferencedSOPInstanceUID=header.SOPInstanceUID)
    made = uuid.uuid5(uuid.NAMESPACE_URL, printable(url))
    kind = uid.DICOSDigitalXRayImageStorageForPresentation
    return _dataset(ReferencedSOPClassUID=kind, ReferencedSOPInstanceUID=f"2.25.{made.int}")


def _text(text: str, most: int = 64) -> str:
    """Return a user's text as one DICOS value of so many bytes. A backslash would divide it into several."""
    return printable(text).replace("\\", "/").encode()[:most].decode(errors="ignore")


def _dataset(**attributes: Any) -> Dataset:
    from pydicom import Dataset

    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset
