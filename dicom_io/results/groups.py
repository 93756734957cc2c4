"""A nodule's two measurement groups in the structured report."""

from collections.abc import Sequence
from typing import Any

import highdicom as hd
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from cad_core.report import Nodule, Report, sentences
from cad_core.report.change import Trend
from dicom_io.headers import MANUFACTURER
from dicom_io.results import codes as own
from dicom_io.results.sections import Sections
from dicom_io.slices import Slice


def planar(sections: Sections, report: Report) -> Any:
    nodule = sections.nodule
    image = hd.sr.SourceImageForRegion(*_reference(sections.key_slice))
    qualities = [
        (own.TEXTURE, own.ATTENUATIONS[nodule.attenuation]),
        (own.CALCIFICATION, own.term(nodule.calcification)),
        *((own.TREND, own.term(change.trend)) for change in nodule.changes[:1]),
        *([(own.LUNG_RADS, own.CATEGORIES[nodule.advice.lung_rads])] if nodule.advice.lung_rads else []),
    ]
    group = hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        referenced_region=hd.sr.ImageRegion(hd.sr.GraphicTypeValues.POLYLINE, sections.polyline, image),
        measurements=_numbers(
            [
                (codes.SCT.LongAxis, nodule.long_axis_mm, own.MILLIMETRE),
                (codes.SCT.ShortAxis, nodule.short_axis_mm, own.MILLIMETRE),
                (own.MALIGNANCY_RATING, nodule.malignancy_rating, own.ONE_TO_TEN),
            ]
        ),
        qualitative_evaluations=[hd.sr.QualitativeEvaluation(*quality) for quality in qualities],
        **_finding(nodule, report),
    )
    said = [*sentences.looks(nodule), *sentences.reasons(nodule), *sentences.changes(nodule)]
    title = ", ".join(filter(None, (nodule.name, sentences.where(nodule))))
    comment = " ".join([f"{title}.", *said, *sentences.guidance(nodule), *sentences.similar(nodule)])
    group[0].ContentSequence.append(hd.sr.TextContentItem(codes.DCM.Comment, comment, "CONTAINS"))
    return group


def volumetric(sections: Sections, seg: Dataset, segment: int, report: Report) -> Any:
    """A viewer's label has room for five numbers: the planar group's three, and the first two here."""
    nodule = sections.nodule
    images = [hd.sr.SourceImageForSegmentation(*_reference(item)) for item in sections.masks]
    latest = nodule.changes[:1]
    measurements = _numbers(
        [
            (codes.SCT.Volume, nodule.volume_mm3, own.CUBIC_MILLIMETRE),
            (codes.DCM.AttenuationCoefficient, round(nodule.mean_hu), own.HOUNSFIELD_UNIT),
            (codes.DCM.CertaintyOfFinding, round(100 * nodule.score), own.PERCENT),
            (own.MEAN_AXIS, nodule.mean_axis_mm, own.MILLIMETRE),
            (own.SOLID_AXIS, nodule.solid_long_axis_mm, own.MILLIMETRE),
            (codes.SCT.MassQuantity, nodule.mass_mg, own.MILLIGRAM),
            (own.PLEURA_DISTANCE, nodule.pleura_distance_mm, own.MILLIMETRE),
            *((own.VOLUME_CHANGE, change.volume_change_percent, own.PERCENT) for change in latest),
            *((own.DOUBLING_TIME, change.doubling_days, own.DAY) for change in latest if change.trend is Trend.GROWN),
        ]
    )
    if (risk := nodule.advice.brock_risk) is not None:
        chance = round(100 * risk, 1)
        measurements.append(
            hd.sr.Measurement(codes.DCM.ProbabilityOfCancer, chance, own.PERCENT, method=own.BROCK_MODEL)
        )
    return hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        referenced_segment=hd.sr.ReferencedSegment(seg.SOPClassUID, seg.SOPInstanceUID, segment, source_images=images),
        measurements=measurements,
        **_finding(nodule, report),
    )


def _numbers(rows: Sequence[tuple[Code, float | None, Code]]) -> list[hd.sr.Measurement]:
    return [hd.sr.Measurement(name, round(value, 1), unit) for name, value, unit in rows if value is not None]


def _finding(nodule: Nodule, report: Report) -> dict[str, Any]:
    """What a nodule's two groups share."""
    site = own.LOBES[nodule.estimated_lobe] if nodule.estimated_lobe else own.LUNG
    return {
        "tracking_identifier": hd.sr.TrackingIdentifier(nodule.tracking_uid, nodule.name),
        "finding_type": own.NODULE,
        "finding_sites": [hd.sr.FindingSite(site, laterality=own.SIDES[nodule.side] if nodule.side else None)],
        "algorithm_id": hd.sr.AlgorithmIdentification(MANUFACTURER, report.software_version),
    }


def _reference(item: Slice) -> tuple[str, str, list[int] | None]:
    frame = item.frame.number
    return item.header.sop_class_uid, item.header.sop_instance_uid, [frame] if frame else None
