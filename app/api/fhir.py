"""A study's report as FHIR."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import JSONResponse
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.api.schemas import Problem
from app.api.studies import NOT_ANALYSED, Reading, TheReport, TheRevision, TheStudy
from app.files import Files, digest
from app.tables import Instance, Study
from dicom_io.headers import Header

router = APIRouter(tags=["studies"], responses={401: {"model": Problem}, 404: {"model": Problem}})


class FhirResponse(JSONResponse):
    media_type = "application/fhir+json"


@router.get("/studies/{uid}/fhir", response_class=FhirResponse, responses=NOT_ANALYSED)
def fhir_bundle(
    study: TheStudy,
    revision: TheRevision,
    report: TheReport,
    session: Reading,
    request: Request,
    opinions: Annotated[bool, Query(description="With ratings, risks and advice")] = True,
) -> FhirResponse:
    """A FHIR R4 Bundle: a DiagnosticReport, with an Observation for the scan and one for each nodule."""
    from dicom_io.fhir import bundle

    assert revision is not None
    header = _header(study, report.series_uid, session, request.app.state.files)
    if header is None:
        raise HTTPException(409, "The study's patient is in doubt, so the report cannot name one.")
    issued, withdrawn = datetime.fromtimestamp(revision.created_at, UTC), revision.outcome.withdrawn
    return FhirResponse(
        bundle(report, header, issued, opinions=opinions, revision=revision.number, withdrawn=withdrawn)
    )


def _header(study: Study, series_uid: str, session: Session, files: Files) -> Header | None:
    """Of an image of the series, under the patient ID that the study's results carry."""
    of_series = Instance.header["series_uid"].as_string() == series_uid
    for instance in session.scalars(select(Instance).where(Instance.study_id == study.id, of_series)):
        header = Header.model_validate({**instance.header, "path": files.path(study.uid, instance.digest)})
        if digest(header.patient_id) == study.reported_patient:
            return header
    return None
