"""Two visits of one patient through the real service, and advice that follows what the reader says."""

import math

from cad_core.phantom import PhantomNodule
from dicom_io.ct import ct_slices
from tests.app.service.conftest import phantom

GROWS, STAYS, COMES, GOES = (92, 40, -35), (-72, 5, 72), (76, -12, 55), (-88, -32, -12)


def visit(service, day, sizes):
    scan = phantom(nodules=[PhantomNodule(place, mm) for place, mm in sizes.items()])
    images = ct_slices(scan, patient_id="TWICE", StudyDate=day, PatientSex="F", ConvolutionKernel="B30f")
    service.push(images)
    uid = service.settled(images[0].StudyInstanceUID)["uid"]
    nodules = service.study(uid, "/nodules")
    return uid, {place: min(nodules, key=lambda n: math.dist(n["center_mm"], place)) for place in sizes}


def test_nodules_are_followed_and_the_advice_follows_the_reader(service, orthanc, api):
    first, before = visit(service, "20250301", {GROWS: 7, STAYS: 10, GOES: 9})
    uid, now = visit(service, "20260301", {GROWS: 11, STAYS: 10, COMES: 9})
    assert [now[place]["changes"][0]["trend"] for place in (GROWS, STAYS, COMES)] == ["grown", "stable", "new"]
    assert all(now[place]["tracking_uid"] == before[place]["tracking_uid"] for place in (GROWS, STAYS))
    (comparison,) = service.study(uid, "/report")["comparisons"]
    assert (comparison["study_uid"], comparison["days"]) == (first, 365)
    assert [(one["trend"], one["tracking_uid"]) for one in comparison["gone"]] == [
        ("gone", before[GOES]["tracking_uid"])
    ]
    history = api.get(f"/api/v1/nodules/{now[GROWS]['tracking_uid']}").json()
    assert [sighting["study_uid"] for sighting in history] == [first, uid]
    assert api.get(f"/api/v1/studies/{uid}/ratings.png").content.startswith(b"\x89PNG")
    assert service.study(uid, "/advice")["recommendations"] == []

    path = f"/api/v1/studies/{uid}/clinical"
    for wrong in ({"context": "routine"}, {"smoker": True}, {"signs": {"99": ["suspicious"]}}):
        assert api.patch(path, json=wrong).status_code == 422
    advice = api.patch(path, json={"context": "screening"}).json()
    assert (advice["recommendations"][0]["category"], service.settled(uid)["revision"]) == ("4B", 2)
    assert service.study(uid, "/advice") == advice
    assert service.study(uid, "/nodules")[0]["advice"]["brock_missing"] == ["family history", "emphysema"]

    for _ in range(2):
        api.patch(path, json={"family_history": False, "emphysema": True}).raise_for_status()
        assert service.settled(uid)["revision"] == 3
    assert all(0 < nodule["advice"]["brock_risk"] < 1 for nodule in service.study(uid, "/nodules"))
    (sr,) = (one for one in orthanc.objects(uid) if one.SeriesDescription == "Nodulant report rev 3")
    assert now[GROWS]["tracking_uid"] in {element.value for element in sr.iterall() if element.keyword == "UID"}
    assert any("Brock risk" in element.value for element in sr.iterall() if element.keyword == "TextValue")
