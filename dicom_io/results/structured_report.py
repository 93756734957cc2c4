"""The measurements as a Comprehensive SR after TID 1500, in the shape that OHIF draws."""

from collections.abc import Sequence
from typing import Any

import highdicom as hd
from pydicom import Dataset
from pydicom.sr.codedict import codes

from cad_core.report import Nodule, Report
from dicom_io.headers import MANUFACTURER
from dicom_io.reading import Source
from dicom_io.results import codes as own
from dicom_io.results.edition import RATING_NOTE, Edition, derived_uid, findings_sentence
from dicom_io.results.sections import Sections
from dicom_io.slices import Slice

CONTAINS = hd.sr.RelationshipTypeValues.CONTAINS


def structured_report(
    report: Report,
    marked: Sequence[Sections],
    source: Source,
    edition: Edition,
    seg: Dataset | None,
    replaces: Dataset | None,
) -> Dataset:
    """Two groups a nodule under one tracking UID, then statements about the whole study."""
    groups: list[Any] = []
    for segment, sections in enumerate(marked, 1):
        assert seg is not None
        groups += [_planar(sections, report, edition), _volumetric(sections, seg, segment, report, edition)]
    # highdicom insists on a group, so a negative report is built with one and then loses it.
    placeholder = hd.sr.MeasurementsAndQualitativeEvaluations(hd.sr.TrackingIdentifier(identifier="None"))
    device = hd.sr.DeviceObserverIdentifyingAttributes(
        derived_uid("device", report.software_version), MANUFACTURER, MANUFACTURER, MANUFACTURER
    )
    content = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)),
        procedure_reported=own.CT,
        imaging_measurements=groups or [placeholder],
        # Under the usual title OHIF shows a black viewport unless there are coordinates.
        title=codes.DCM.ImagingMeasurementReport if groups else codes.DCM.OncologyMeasurementReport,
    )
    items = content[0].ContentSequence
    if not groups:
        del items[-1]
    items.append(_evaluations(report, edition))

    images = {item.header.sop_instance_uid: item.header.sop_class_uid for item in source.datasets}
    evidence = [edition.stand_in(source.stack.series_uid, *image) for image in images.items()]
    sr = hd.sr.ComprehensiveSR(
        evidence=[*evidence, *([seg] if seg else [])],
        content=content[0],
        is_complete=True,
        previous_versions=[replaces] if replaces else None,
        coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(own.PRIVATE_SCHEME, name=MANUFACTURER)],
        **edition.new_series(1, "report"),
    )
    return edition.finish(sr, report)


def _planar(sections: Sections, report: Report, edition: Edition) -> Any:
    nodule = sections.nodule
    image = hd.sr.SourceImageForRegion(*_reference(sections.key_slice))
    return hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        referenced_region=hd.sr.ImageRegion(hd.sr.GraphicTypeValues.POLYLINE, sections.polyline, image),
        measurements=[
            hd.sr.Measurement(codes.SCT.LongAxis, round(nodule.long_axis_mm, 1), own.MILLIMETRE),
            hd.sr.Measurement(codes.SCT.ShortAxis, round(nodule.short_axis_mm, 1), own.MILLIMETRE),
            hd.sr.Measurement(own.MALIGNANCY_RATING, nodule.malignancy_rating, own.ONE_TO_TEN),
        ],
        qualitative_evaluations=[hd.sr.QualitativeEvaluation(own.TEXTURE, own.ATTENUATIONS[nodule.attenuation])],
        **_finding(nodule, report, edition),
    )


def _volumetric(sections: Sections, seg: Dataset, segment: int, report: Report, edition: Edition) -> Any:
    nodule = sections.nodule
    images = [hd.sr.SourceImageForSegmentation(*_reference(item)) for item in sections.masks]
    return hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        referenced_segment=hd.sr.ReferencedSegment(seg.SOPClassUID, seg.SOPInstanceUID, segment, source_images=images),
        measurements=[
            hd.sr.Measurement(codes.SCT.Volume, round(nodule.volume_mm3, 1), own.CUBIC_MILLIMETRE),
            hd.sr.Measurement(codes.DCM.AttenuationCoefficient, round(nodule.mean_hu), own.HOUNSFIELD_UNIT),
            # Last, because a viewer's label has room for five numbers.
            hd.sr.Measurement(codes.DCM.CertaintyOfFinding, round(100 * nodule.score), own.PERCENT),
        ],
        **_finding(nodule, report, edition),
    )


def _finding(nodule: Nodule, report: Report, edition: Edition) -> dict[str, Any]:
    """What a nodule's two groups share."""
    return {
        "tracking_identifier": hd.sr.TrackingIdentifier(edition.tracking_uid(nodule), nodule.name),
        "finding_type": own.NODULE,
        "finding_sites": [hd.sr.FindingSite(own.LUNG, laterality=own.SIDES[nodule.side] if nodule.side else None)],
        "algorithm_id": hd.sr.AlgorithmIdentification(MANUFACTURER, report.software_version),
    }


def _reference(item: Slice) -> tuple[str, str, list[int] | None]:
    frame = item.frame.number
    return item.header.sop_class_uid, item.header.sop_instance_uid, [frame] if frame else None


def _evaluations(report: Report, edition: Edition) -> Dataset:
    """The comments each read well alone, since some viewers list values without their names."""
    found = bool(report.nodules)
    summary = codes.DCM.AllAlgorithmsSucceededWithFindings if found else codes.DCM.AllAlgorithmsSucceededWithoutFindings
    comments = [findings_sentence(report), *edition.notes, *report.warnings, *[RATING_NOTE] * found, report.disclaimer]
    container = hd.sr.ContainerContentItem(own.QUALITATIVE_EVALUATIONS, False, relationship_type=CONTAINS)
    container.ContentSequence = hd.sr.ContentSequence(
        [
            hd.sr.CodeContentItem(codes.DCM.CADProcessingAndFindingsSummary, summary, CONTAINS),
            *(hd.sr.TextContentItem(codes.DCM.Comment, comment, CONTAINS) for comment in comments),
        ]
    )
    return container
